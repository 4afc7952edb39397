"""From a table of text to rows that can be fitted: which columns count, and their labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from tnexp.data.codebook import Codebook, Column, find_column
from tnexp.data.numbers import bin_labels, is_grouped, number_of, quantile_edges, refuse_thousands
from tnexp.data.rows import MISSING, Rows
from tnexp.data.text import label_of
from tnexp.errors import InputError
from tnexp.limits import MAX_LABELS

# A column with more distinct numbers than this is binned.
MANY_NUMBERS = 20
# Labels that often mean "missing". They stay labels, with a note, unless the user says so.
_SUSPECT = {"?", "na", "n/a", "nan", "null", "#n/a"}
_ID_NAME = re.compile(r"(^|[^A-Za-z])(?i:id|uuid|index)$|[a-z](ID|Id)$|^column 1$|^Unnamed: 0$")
_STRAIGHT = str.maketrans("‘’“”–−", "''\"\"--")


@dataclass(frozen=True)
class TableOptions:
    """Which columns to use, and how. A column named in `columns` is never taken for an id."""

    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    weight: str | None = None
    missing: Sequence[str] = ()
    merge_case: bool = False
    bins: int = 8


class Table(NamedTuple):
    """Rows, their labels, and notes for the user on how they were read."""

    rows: Rows
    codebook: Codebook
    notes: list[str]

    def summary(self) -> list[str]:
        gaps = int((self.rows.codes == MISSING).sum())
        size = f"{len(self.rows):,} rows × {len(self.rows.sizes):,} columns"
        return [f"read {size}" + (f", with {gaps:,} missing cells" if gaps else ""), *self.notes]


def make_table(frame: pd.DataFrame, options: TableOptions | None = None) -> Table:
    """Find each column's labels in a table of text, and encode it."""
    options, present = options or TableOptions(), list(frame.columns)
    if not 2 <= options.bins <= MAX_LABELS:
        raise InputError(f"the number of bins must be from 2 to {MAX_LABELS}, not {options.bins}")
    weight = options.weight and find_column(label_of(options.weight), present)
    chosen = [find_column(label_of(name), present) for name in options.columns]
    dropped = {find_column(label_of(name), present) for name in options.drop} | {weight}
    marks = tuple(label_of(mark) for mark in options.missing)
    fold = str.casefold if options.merge_case else str
    absent = set(map(fold, ("", *marks)))
    weights = read_weights(frame, weight)
    columns, remarks = [], defaultdict(list)
    for name in dict.fromkeys(chosen or present):
        if name in dropped:
            continue
        cells = frame[name].cat
        tally = np.bincount(cells.codes, minlength=len(cells.categories)).tolist()
        counts = {
            k: n
            for k, n in zip(cells.categories, tally, strict=True)
            if n and fold(k) not in absent
        }
        if not counts:
            remarks["left out, as it has no values"].append(name)
        elif not chosen and _is_id(name, counts, frame[name]):
            remarks["left out as an id (name it in --columns to keep it)"].append(name)
        else:
            # A categorical column's unused labels count too, so that every split has them all.
            unused = [k for k in cells.categories if k not in counts and fold(k) not in absent]
            columns.append(_column(name, counts | dict.fromkeys(unused, 0), options, remarks))
    notes = [f"{remark}: {_listed(names)}" for remark, names in remarks.items()]
    if not columns:
        raise InputError("; ".join(["the table has no column to model", *notes]))
    codebook = Codebook(tuple(columns), marks, options.merge_case, weight)
    return Table(Rows(codebook.encode(frame), weights, codebook.sizes), codebook, notes)


def read_weights(frame: pd.DataFrame, name: str | None) -> np.ndarray:
    """Each row's weight: the number in column `name`, or without a name 1."""
    if name is None:
        return np.ones(len(frame))
    cells = frame[name].cat
    refuse_thousands(name, list(cells.categories))
    weights = np.array([number_of(label) for label in cells.categories])[cells.codes]
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        row = int(np.argmin(valid))
        raise InputError(
            f"column {name!r}, row {frame.index[row]}: "
            f"a weight must be a number, 0 or more, not {frame[name].iloc[row]!r}"
        )
    if not weights.any():
        raise InputError(f"every weight in column {name!r} is 0")
    return weights


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if names[5:] else "")


def _is_id(name: str, counts: dict[str, int], cells: pd.Series) -> bool:
    """Whether the column names its rows. Measurements can be all distinct too, and are kept."""
    rows, named = sum(counts.values()), bool(_ID_NAME.search(name))
    if named and (len(counts) == rows > 1 or len(counts) > max(MANY_NUMBERS, rows / 2)):
        return True
    if len(counts) <= max(MANY_NUMBERS, 0.9 * rows):
        return False
    numbers = np.array([number_of(label) for label in counts])
    if np.isnan(numbers).mean() > 0.5:
        return not any(map(is_grouped, counts))
    if len(counts) < rows or (numbers % 1 != 0).any():
        return False
    steps = np.diff([number_of(label) for label in cells if label in counts])
    long_codes = len(set(map(len, counts))) == 1 and numbers.min() >= 1e5
    return bool((steps > 0).all() or (steps < 0).all() or np.ptp(numbers) < 2 * rows or long_codes)


def _column(
    name: str, counts: dict[str, int], options: TableOptions, remarks: dict[str, list[str]]
) -> Column:
    values = {label: value for label in counts if np.isfinite(value := number_of(label))}
    many = max(MANY_NUMBERS, len(counts) / 2)
    if sum(label in values or is_grouped(label) for label in counts) > many:
        refuse_thousands(name, list(counts))
    edges: tuple[float, ...] = ()
    bins: list[str] = []
    if len(set(values.values())) > max(many, options.bins):
        edges = quantile_edges(list(values.values()), [counts[k] for k in values], options.bins)
        bins = bin_labels(edges)
        counts = {k: n for k, n in counts.items() if k not in values and k not in bins}
        remarks["binned by quantiles"].append(name)
        for label in counts:
            remarks["not a number, so a label beside the bins"].append(f"{name}: {label}")
    labels = _spellings(name, counts, options.merge_case, remarks)
    if len(bins) + len(labels) > MAX_LABELS:
        raise InputError(
            f"column {name!r} has {len(labels):,} labels, and the limit is {MAX_LABELS:,}; "
            "group them, or leave the column out with --drop"
        )
    labels.sort(key=lambda label: (values.get(label, np.inf), label))
    return Column(name, (*bins, *labels), edges)


def _spellings(
    name: str, counts: dict[str, int], merge_case: bool, remarks: dict[str, list[str]]
) -> list[str]:
    """The labels to keep. Those that may be slips of the pen, or may mean "missing", are named."""
    by_case, by_look = defaultdict(list), defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        by_case[label.casefold()].append(label)
    for folded, alike in by_case.items():
        look = unicodedata.normalize("NFKC", folded).translate(_STRAIGHT).removesuffix(".0")
        by_look[" ".join(look.rstrip(".").split())].append(alike[0])
        if len(alike) > 1:
            done = "merged" if merge_case else "kept apart (--merge-case merges them)"
            remarks[f"labels that differ only in case, {done}"].append(f"{name}: {'/'.join(alike)}")
        if folded in _SUSPECT:
            remarks[f"{alike[0]!r} counts as a label (--missing makes it missing) in"].append(name)
    for alike in (alike for alike in by_look.values() if len(alike) > 1):
        remarks["labels that look alike, kept apart"].append(f"{name}: {'/'.join(alike)}")
    return [alike[0] for alike in by_case.values()] if merge_case else list(counts)
