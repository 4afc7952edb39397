"""From a column's cells to its kind, and its labels or bins. Or to the finding that it is an id."""

import re
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tnexp.data.bins import Bins
from tnexp.data.cells import Cells, label_of
from tnexp.data.codebook import ID_NAME, Marks, value_of
from tnexp.data.column import DATE, LABEL, NUMBER, ORDINAL, SUSPECT, Column, numbers_in
from tnexp.data.notation import DATE_TEXT, Ambiguous, Hints, Notation, naming
from tnexp.data.storage import PLAIN_NUMBERS, TEMPORAL, Storage
from tnexp.errors import InputError
from tnexp.limits import MAX_LABELS

# More distinct numbers than this are binned.
FEW = 20
_STRAIGHT = str.maketrans("‘’“”–−", "''\"\"--")
# Surveys write these for "no answer".
_NINES = [10**digits - less for digits in range(1, 7) for less in (1, 2, 3)]
_CODES = [*range(-9, 0), *_NINES, *(-code for code in _NINES)]
AS_ID = "left out as an id (name it in --columns to keep it)"
_BINNED = (NUMBER, DATE)


class Context(NamedTuple):
    """What holds for all columns: each row's observations and weight, and the user's options.

    `remarks` collects, for each note to the user, the columns that it is about.
    """

    counts: np.ndarray | None
    weights: np.ndarray | None
    marks: Marks
    hints: Hints
    bins: int | None
    remarks: dict[str, list[str]]

    def note(self, remark: str, subject: str) -> None:
        self.remarks.setdefault(remark, []).append(subject)


def infer(name: str, cells: Cells, kind: str | None, keep: bool, context: Context) -> Column | None:
    """The column, of `kind` if that is given. None if it is empty, or an id and not to `keep`."""
    counts, keep = cells.totals(context.counts), keep or kind is not None
    # A categorical column's unused labels count too, so that every split has them all.
    declared = isinstance(cells.dtype, pd.CategoricalDtype)
    native = getattr(cells.dtype, "kind", "O") in "iufM"
    blank = np.zeros(len(counts), bool) if native else np.array(cells.labels, object) == ""
    present = ~context.marks.within(cells) & ~blank & (declared | (cells.totals() > 0))
    distinct, rows = int((counts[present] > 0).sum()), counts[present].sum()
    if not distinct:
        context.note("left out, as it has no values", name)
        return None
    named = ID_NAME.search(name) and (distinct == rows > 1 or distinct > max(FEW, rows / 2))
    if named and not keep:
        context.note(AS_ID, name)
        return None
    if declared and kind is None:
        kind = ORDINAL if cells.dtype.ordered else LABEL
    notation, numbers, others = _scale(name, cells, present, kind, context)
    values, scaled = np.unique(numbers[np.isfinite(numbers) & (counts > 0)]), np.isfinite(numbers)
    if kind is None and len(values):
        kind = DATE if notation.date else NUMBER if len(values) > FEW else None
        kind = kind or (ORDINAL if len(values) > 1 and not others.any() else None)
    unique = distinct > max(FEW, 0.9 * rows)
    if unique and not keep and _is_id(kind, notation, cells.by_row(numbers, np.nan), rows):
        context.note(AS_ID, name)
        return None
    if not notation.date and not declared:
        _note_codes(name, values, context)
    column = Column(name, (), kind or LABEL, None, notation if kind else Notation())
    if kind in _BINNED:
        column = _binned(
            replace(column, storage=Storage.of(cells, scaled)), cells, numbers, context
        )
        labels = _labels(name, cells, others, None, context)
        for label in labels:
            context.note(f"not a {kind}, so a label beside the bins", f"{name}: {label}")
    else:
        column = replace(column, storage=Storage.of(cells, scaled | others))
        labels = _labels(
            name, cells, scaled | others, numbers if kind == ORDINAL else None, context
        )
    if kind is None and len(labels) == 1 and cells.by_row(blank, True).any():
        context.note("a checkbox, where empty means not ticked (--type makes it a label)", name)
        labels.append("")
    if len(column.labels) + len(labels) > MAX_LABELS:
        raise InputError(
            f"column {name!r} has {len(labels):,} labels, and the limit is {MAX_LABELS:,}; "
            "group them, or leave the column out with --drop"
        )
    return replace(column, labels=(*column.labels, *labels))


def _scale(
    name: str, cells: Cells, present: np.ndarray, kind: str | None, context: Context
) -> tuple[Notation, np.ndarray, np.ndarray]:
    """The `present` values as numbers or dates, if most are one or `kind` says so; else NaN.

    Also returns which of them are neither, and are not a sign of a missing number.
    """
    dated = DATE_TEXT.fullmatch(label_of(cells.values[present.argmax()]))  # 20200131 could be both
    either = [True, False] if dated else [False, True]
    for dates in {LABEL: [], NUMBER: [False], DATE: [True]}.get(kind or "", either):
        # A few values are learnt as labels just as well, so there is no need to ask.
        with suppress(Ambiguous) if present.sum() <= FEW and kind is None else naming(name):
            notation, numbers = numbers_in(cells, dates, context.hints)
            numbers, others = np.where(present, numbers, np.nan), present & np.isnan(numbers)
            texts = {k: cells.labels[k] for k in np.flatnonzero(others).tolist()}
            gaps = [k for k, text in texts.items() if text.casefold() in SUSPECT]
            count, words = np.isfinite(numbers).sum(), len(texts) - len(gaps)
            if kind in _BINNED and words:
                text = next(text for k, text in texts.items() if k not in gaps)
                raise InputError(f"column {name!r}: {text!r} is not a {kind}; see --missing")
            # A leading zero makes a code, and so do more digits than a float holds.
            largest = label_of(cells.values[np.nan_to_num(np.abs(numbers)).argmax()])
            codes = any(
                re.fullmatch(r"0\d+|-?\d{16,}", text) for text in [largest, *texts.values()]
            )
            if kind in _BINNED or (count > words and not codes):
                for k in gaps if kind or dates or count > (FEW if words else 1) else ():
                    context.note(f"{texts[k]!r} is read as missing among the numbers of", name)
                    others[k] = False
                return notation, numbers, others
    return Notation(), np.full(len(present), np.nan), present


def _is_id(kind: str | None, notation: Notation, numbers: np.ndarray, rows: float) -> bool:
    """Whether nearly distinct values name their rows. Measurements can be all distinct too."""
    if kind != NUMBER:
        return kind != DATE
    numbers = numbers[np.isfinite(numbers)]
    if len(np.unique(numbers)) < rows or (numbers % 1).any() or not notation.is_plain:
        return False
    steps, digits = np.diff(numbers), np.log10(np.maximum(numbers, 1)).astype(int) + 1
    long_codes = digits.min() == digits.max() >= 8
    return bool((steps > 0).all() or (steps < 0).all() or np.ptp(numbers) < 2 * rows or long_codes)


def _note_codes(name: str, values: np.ndarray, context: Context) -> None:
    """Name a value such as -99 that lies far from all the others, or alone below 0."""
    likely = np.isin(values, _CODES) if len(values) > 2 else np.zeros(len(values), bool)
    if likely.any() and len(rest := values[~likely]) > 1:
        reach = rest[-1] - rest[0] + 1
        for code in values[likely]:
            if not rest[0] - reach <= code <= rest[-1] + reach or code < 0 < rest[0]:
                context.note(f"{code:g} may mean missing (--missing makes it so) in", name)


def _binned(column: Column, cells: Cells, numbers: np.ndarray, context: Context) -> Column:
    counts, weights = cells.totals(context.counts), cells.totals(context.weights)
    if not (used := np.isfinite(numbers) & (weights > 0)).any():
        raise InputError(f"column {column.name!r} has no {column.kind} in a row of any weight")
    values, which = np.unique(numbers[used], return_inverse=True)
    counts, weights = np.bincount(which, counts[used]), np.bincount(which, weights[used])
    bins, storage = Bins.fit(values, counts, weights, context.bins), column.storage
    if cells.text and column.notation.is_plain:  # also with a decimal comma
        storage = Storage(
            "floating" if column.notation.decimal or bins.decimals != 0 else "integer"
        )
    elif storage.holds not in (*PLAIN_NUMBERS, "decimal", *TEMPORAL):
        storage = storage._replace(holds="string")
    names = bins.names(lambda some: column.notation.write(some, bins.decimals))
    return replace(column, labels=tuple(names), bins=bins, storage=storage)


def _labels(
    name: str, cells: Cells, present: np.ndarray, numbers: np.ndarray | None, context: Context
) -> list[str]:
    """In the order of the categories, or else of their numbers and then their text.

    Of several spellings for one of the `numbers`, the commonest stays. Likely slips are named.
    """
    counts, worth, totals = Counter[str](), dict[str, float](), cells.totals(context.counts)
    for k in np.flatnonzero(present).tolist():
        counts[label := cells.labels[k]] += totals[k]
        number = value_of(label) if numbers is None else numbers[k]
        worth[label] = number if number is not None and np.isfinite(number) else np.inf
    alike, by_look, kept = defaultdict[Any, list[str]](list), defaultdict(list), set()
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        by_number = numbers is not None and worth[label] < np.inf
        alike[worth[label] if by_number else label.casefold()].append(label)
    for key, same in alike.items():
        merged = context.marks.merge_case or not isinstance(key, str)
        kept.update(same[:1] if merged else same)
        look = unicodedata.normalize("NFKC", same[0].casefold()).translate(_STRAIGHT)
        by_look[" ".join(look.removesuffix(".0").rstrip(".").split())].append(same[0])
        if len(same) > 1 and isinstance(key, str):
            done = "merged" if merged else "kept apart (--merge-case merges them)"
            context.note(f"labels that differ only in case, {done}", f"{name}: {'/'.join(same)}")
        if key in SUSPECT:
            context.note(f"{same[0]!r} counts as a label (--missing makes it missing) in", name)
    for same in (each for each in by_look.values() if len(each) > 1):
        context.note("labels that look alike, kept apart", f"{name}: {'/'.join(same)}")
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return [label for label in counts if label in kept]
    return sorted(kept, key=lambda label: (worth[label], label))
