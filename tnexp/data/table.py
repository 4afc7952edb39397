"""From a table as it came to rows that can be fitted: which columns count, and with what weight."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tnexp.data.cells import RawTable, label_of, listed
from tnexp.data.codebook import Codebook, Marks, value_of
from tnexp.data.column import KINDS, numbers_in
from tnexp.data.inference import AS_ID, Context, infer
from tnexp.data.notation import naming
from tnexp.data.rows import MISSING, Rows
from tnexp.errors import InputError, unknown
from tnexp.limits import MAX_LABELS, MAX_OBSERVATIONS


@dataclass(frozen=True)
class TableOptions:
    """Which columns to use, and how. One named in `columns` or `types` is never taken for an id."""

    columns: Sequence[Any] = ()
    drop: Sequence[Any] = ()
    weight: Any = None
    counts: Any = None
    missing: Sequence[Any] = ()
    merge_case: bool = False
    bins: int | None = None
    types: Mapping[Any, str] = field(default_factory=dict)
    targets: Sequence[Any] = ()


class Table(NamedTuple):
    """Rows, their labels, and notes for the user on how they were read."""

    rows: Rows
    codebook: Codebook
    notes: list[str]

    def summary(self) -> list[str]:
        gaps, columns = int((self.rows.codes == MISSING).sum()), self.codebook.columns
        size = f"read {len(self.rows):,} rows × {len(columns):,} columns"
        names = {kind: [column.name for column in columns if column.kind == kind] for kind in KINDS}
        kinds = [f"{kind}: {listed(each, 12)}" for kind, each in names.items() if each]
        return [size + f", with {gaps:,} missing cells" * bool(gaps), *kinds, *self.notes]


def make_table(
    table: RawTable, options: TableOptions | None = None, sample_weight: Any = None
) -> Table:
    """Find each column's kind and labels, and encode the table."""
    options, remarks = options or TableOptions(), dict[str, list[str]]()
    if options.bins is not None and options.bins not in range(2, MAX_LABELS - 1):
        raise InputError(f"bins must be from 2 to {MAX_LABELS - 2}, not {options.bins}")
    weight, tally = (
        None if name is None else table.names[table.position(name)]
        for name in (options.weight, options.counts)
    )
    kinds = {table.position(name): kind for name, kind in options.types.items()}
    for kind in set(kinds.values()) - set(KINDS):
        raise unknown("kind of column", kind, KINDS)
    unwanted = [label_of(name) for name in (*options.drop, weight, tally) if name is not None]
    dropped = {k for name in unwanted for k in table.places(name) or [table.position(name)]}
    chosen = [table.position(name) for name in options.columns] or range(len(table.names))
    chosen = [k for k in dict.fromkeys(chosen) if k not in dropped and k not in table.unnamed]
    counts, weights = read_weights(table, weight, tally, sample_weight)
    if weight and not (weights_in(table, weight) % 1).any():
        remarks["taken as relative weights (if they count identical rows, use --counts)"] = [weight]
    marks, columns = _marks(table, chosen, options, remarks), []
    observed, weighted = counts if tally else None, weights if (weights != 1).any() else None
    context = Context(observed, weighted, marks, table.hints, options.bins, remarks)
    for k in chosen:
        name, key = table.names[k], table.keys[k]
        if column := infer(name, table.cells(k), kinds.get(k), bool(options.columns), context):
            table.position(name)  # no other column may have it
            numbered = isinstance(key, int | float | np.number)
            columns.append(replace(column, key=np.asarray(key).item()) if numbered else column)
    notes = [f"{remark}: {listed(names)}" for remark, names in remarks.items()]
    if not columns:
        raise InputError("; ".join(["the table has no column to model", *notes]))
    inputs = table.names if table.names != [column.name for column in columns] else ()
    codebook = Codebook(
        tuple(columns), marks, weight, tally, table.header, inputs, remarks.get(AS_ID, ())
    )
    each = None if (weights == counts).all() else weights / np.maximum(counts, 1)
    ordered = {k: runs for k, column in enumerate(columns) if (runs := column.runs) is not None}
    rows = Rows(codebook.encode(table, True), weights, codebook.sizes, each, ordered)
    targets = tuple(sorted({codebook.position(name) for name in options.targets}))
    if len(targets) == len(columns):
        raise InputError(f"every column is a target, so of {len(columns)} feature(s) none is left")
    wide = {k: column.bins.wide for k, column in enumerate(columns) if column.bins}
    return Table(replace(rows, targets=targets, wide=wide), codebook, notes)


def _marks(
    table: RawTable, chosen: Sequence[int], options: TableOptions, remarks: dict[str, list[str]]
) -> Marks:
    """One mark that is found nowhere may be several, with commas between."""

    def of(labels: list[str]) -> Marks:
        numbers = [x for x in map(value_of, labels) if x is not None and np.isfinite(x)]
        return Marks(labels, numbers, options.merge_case)

    def found(mark: str) -> bool:
        return not mark or any(of([mark]).within(table.cells(k)).any() for k in chosen)

    marks: list[str] = []
    for mark in map(label_of, options.missing):
        marks += [mark] if "," not in mark or found(mark) else map(label_of, mark.split(","))
    if unused := [mark for mark in marks if not found(mark)]:
        remarks["no cell matches the missing-value mark"] = unused
    return of(marks)


def weights_in(table: RawTable, name: str | None, what: str = "weight") -> np.ndarray:
    """The numbers in a column of weights or counts; without one, 1 for each row."""
    if name is None:
        return np.ones(len(table))
    cells = table.cells(table.position(name))
    with naming(name):
        numbers = cells.by_row(numbers_in(cells, False, table.hints)[1], np.nan)
    valid = (numbers >= 0) & ((numbers % 1 == 0) | (what == "weight"))
    if not valid.all():
        row, whole = int(np.argmin(valid)), "whole " * (what != "weight")
        raise InputError(
            f"column {name!r}, row {table.index[row]}: a {what} must be a {whole}number, 0 or "
            f"more, not {[*cells.labels, ''][cells.codes[row]]!r}"
        )
    return numbers


def read_weights(
    table: RawTable, weight: str | None, tally: str | None, sample_weight: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """How many observations each row stands for, and its weight. Both add up to the same."""
    counts = weights_in(table, tally, "count")
    if counts.sum() >= MAX_OBSERVATIONS:
        raise InputError(f"the counts add up to {MAX_OBSERVATIONS:,} or more; use --weight")
    extra = np.ones(len(table)) if sample_weight is None else np.asarray(sample_weight, float)
    if extra.shape != counts.shape or not (np.isfinite(extra) & (extra >= 0)).all():
        raise InputError("sample_weight must hold one number, 0 or more, for each row")
    weights = counts.copy()
    for relative in weights_in(table, weight), extra:  # only their ratios matter
        weights *= relative / (relative.max(initial=0) or 1)
    if len(table) and not weights.any():
        raise InputError("every row has a weight or a count of zero")
    counts[weights == 0] = 0
    return counts, weights * (counts.sum() / (weights.sum() or 1))
