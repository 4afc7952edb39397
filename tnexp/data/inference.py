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
from tnexp.data.cells import Cells
from tnexp.data.codebook import Marks, value_of
from tnexp.data.column import DATE, LABEL, NUMBER, ORDINAL, SUSPECT, Column, numbers_in
from tnexp.data.notation import Ambiguous, Hints, Notation, naming
from tnexp.data.storage import NUMERIC, TEMPORAL, Storage, own_numbers
from tnexp.errors import InputError
from tnexp.limits import MAX_LABELS

# More distinct numbers than this are binned.
FEW = 20
_ID_NAME = re.compile(r"(^|[^A-Za-z])(?i:id|uuid|index)$|[a-z](ID|Id)$|^column 1$|^Unnamed: 0$")
_STRAIGHT = str.maketrans("‘’“”–−", "''\"\"--")
# Surveys write these for "no answer".
_CODES = [
    *range(-9, 0),
    *(s * (10**n - k) for s in (1, -1) for n in range(1, 7) for k in (1, 2, 3)),
]
_ID = "left out as an id (name it in --columns to keep it)"


class Setting(NamedTuple):
    """What holds for all columns: each row's observations and weight, and the user's options.

    `remarks` collects, for each note to the user, the columns that it is about.
    """

    counts: np.ndarray | None
    weights: np.ndarray | None
    marks: Marks
    hints: Hints
    bins: int | None
    remarks: dict[str, list[str]]


def infer(name: str, cells: Cells, kind: str | None, keep: bool, setting: Setting) -> Column | None:
    """The column, of this `kind` if one is given. None if it is empty, or an id and not to `keep`."""
    remarks, counts = setting.remarks, cells.totals(setting.counts)
    native = any(own_numbers(cells, dates) is not None for dates in (False, True))
    # A categorical column's unused labels count too, so that every split has them all.
    declared = isinstance(cells.dtype, pd.CategoricalDtype)
    blank = np.zeros(len(counts), bool) if native else np.array(cells.labels, object) == ""
    present = ~setting.marks.within(cells) & ~blank & (declared | (cells.totals() > 0))
    distinct, rows = int((counts[present] > 0).sum()), counts[present].sum()
    if not distinct:
        remarks["left out, as it has no values"].append(name)
        return None
    keep = keep or kind is not None
    if (
        not keep
        and _ID_NAME.search(name)
        and (distinct == rows > 1 or distinct > max(FEW, rows / 2))
    ):
        remarks[_ID].append(name)
        return None
    if declared and kind is None:
        kind = ORDINAL if cells.dtype.ordered else LABEL
    notation, numbers = _scale(name, cells, present, kind, setting.hints)
    scaled, others = present & np.isfinite(numbers), present & ~np.isfinite(numbers)
    if scaled.any() and others.any():
        suspects = others & [label.casefold() in SUSPECT for label in cells.labels]
        binned = kind in (NUMBER, DATE) or notation.date or scaled.sum() > FEW
        if binned or (suspects == others).all():
            for label in np.array(cells.labels, object)[suspects]:
                remarks[f"{label!r} is read as missing among the numbers of"].append(name)
            present, others = present & ~suspects, others & ~suspects
    if kind in (NUMBER, DATE) and others.any():
        label = cells.labels[int(np.argmax(others))]
        raise InputError(
            f"column {name!r}: {label!r} is not a {kind}; mend it, or name it in --missing"
        )
    values = np.unique(numbers[scaled & (counts > 0)])
    if kind is None and len(values):
        kind = DATE if notation.date else NUMBER if len(values) > FEW else None
        kind = kind or (ORDINAL if len(values) > 1 and not others.any() else None)
    unique = distinct > max(FEW, 0.9 * rows)
    if (
        not keep
        and unique
        and _is_id(kind, notation, cells.by_row(np.where(scaled, numbers, np.nan), np.nan), rows)
    ):
        remarks[_ID].append(name)
        return None
    if len(values) and not notation.date and not declared:
        _note_codes(name, values, remarks)
    column = Column(
        name,
        (),
        kind or LABEL,
        storage=Storage.of(cells, scaled if kind in (NUMBER, DATE) else present),
    )
    if kind in (NUMBER, DATE):
        column, present = (
            _binned(column, cells, notation, np.where(scaled, numbers, np.nan), setting),
            others,
        )
        for label in np.array(cells.labels, object)[others] if others.any() else []:
            remarks[f"not a {kind}, so a label beside the bins"].append(f"{name}: {label}")
    labels = _labels(name, cells, present, numbers if kind == ORDINAL else None, setting)
    if kind is None and len(labels) == 1 and cells.by_row(blank, True).any():
        remarks["a checkbox, so an empty cell means not ticked (--type makes it a label)"].append(
            name
        )
        labels.append("")
    if len(column.labels) + len(labels) > MAX_LABELS:
        raise InputError(
            f"column {name!r} has {len(labels):,} labels, and the limit is {MAX_LABELS:,}; "
            "group them, or leave the column out with --drop"
        )
    notation = notation if kind in (ORDINAL, NUMBER, DATE) else Notation()
    return replace(column, labels=(*column.labels, *labels), notation=notation)


def _scale(
    name: str, cells: Cells, present: np.ndarray, kind: str | None, hints: Hints
) -> tuple[Notation, np.ndarray]:
    """Each value as a number or a date, if most are one, or if `kind` says so. Else all NaN."""
    for dates in {LABEL: [], NUMBER: [False], DATE: [True]}.get(kind or "", [False, True]):
        # A few values are learnt as labels just as well, so there is no need to ask.
        with suppress(Ambiguous) if present.sum() <= FEW and kind is None else naming(name):
            notation, numbers = numbers_in(cells, dates, hints)
            known = np.isfinite(numbers[present])
            postcodes = not known.all() and any(
                re.fullmatch(r"0\d+", label) for label in cells.labels
            )
            if kind in (NUMBER, DATE) or (2 * known.sum() > len(known) and not postcodes):
                return notation, numbers
    return Notation(), np.full(len(present), np.nan)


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


def _note_codes(name: str, values: np.ndarray, remarks: dict[str, list[str]]) -> None:
    """Name a value such as -99 that lies far from all the others."""
    likely = np.isin(values, _CODES)
    if likely.any() and len(rest := values[~likely]) > 1:
        low, high = rest[0], rest[-1]
        far = (
            (values < 2 * low - high - 1)
            | (values > 2 * high - low + 1)
            | ((values < 0) & (low > 0))
        )
        for code in values[likely & far]:
            remarks[f"{code:g} may mean missing (--missing makes it so) in"].append(name)


def _binned(
    column: Column, cells: Cells, notation: Notation, numbers: np.ndarray, setting: Setting
) -> Column:
    weights = cells.totals(setting.weights)
    used = np.isfinite(numbers) & (weights > 0)
    if not used.any():
        raise InputError(f"column {column.name!r} has no {column.kind} in a row of any weight")
    values, which = np.unique(numbers[used], return_inverse=True)
    counts, weights = (
        np.bincount(which, each[used]) for each in (cells.totals(setting.counts), weights)
    )
    bins, storage = Bins.fit(values, counts, weights, setting.bins), column.storage
    if cells.text and notation.is_plain:  # also with a decimal comma
        storage = Storage("floating" if notation.decimal or bins.decimals != 0 else "integer")
    elif storage.holds not in NUMERIC + TEMPORAL:
        storage = storage._replace(holds="string")
    names = bins.names(lambda some: notation.write(some, bins.decimals))
    return replace(column, labels=tuple(names), bins=bins, storage=storage)


def _labels(
    name: str, cells: Cells, present: np.ndarray, numbers: np.ndarray | None, setting: Setting
) -> list[str]:
    """In the order of the categories, or of `numbers` and then the text. Slips are named."""
    counts, worth, remarks = Counter[str](), dict[str, Any](), setting.remarks
    for k, count in zip(
        np.flatnonzero(present).tolist(),
        cells.totals(setting.counts)[present].tolist(),
        strict=True,
    ):
        counts[label := cells.labels[k]] += count
        worth[label] = value_of(label) if numbers is None else numbers[k]
    alike, by_look = defaultdict(list), defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        same = numbers is not None and np.isfinite(worth[label])  # 1 and 1.0 are one number
        alike[worth[label] if same else label.casefold()].append(label)
    kept = set()
    for key, spellings in alike.items():
        merged = setting.marks.merge_case or not isinstance(key, str)
        kept.update(spellings[:1] if merged else spellings)
        if not isinstance(key, str):
            continue
        look = unicodedata.normalize("NFKC", key).translate(_STRAIGHT).removesuffix(".0")
        by_look[" ".join(look.rstrip(".").split())].append(spellings[0])
        if len(spellings) > 1:
            done = "merged" if merged else "kept apart (--merge-case merges them)"
            remarks[f"labels that differ only in case, {done}"].append(
                f"{name}: {'/'.join(spellings)}"
            )
        if key in SUSPECT:
            remarks[f"{spellings[0]!r} counts as a label (--missing makes it missing) in"].append(
                name
            )
    for spellings in (each for each in by_look.values() if len(each) > 1):
        remarks["labels that look alike, kept apart"].append(f"{name}: {'/'.join(spellings)}")
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return [label for label in counts if label in kept]
    finite = {k: v for k, v in worth.items() if v is not None and np.isfinite(v)}
    return sorted(kept, key=lambda label: (finite.get(label, np.inf), label))
