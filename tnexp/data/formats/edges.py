"""Rows at a table's edges that may not belong to it, because they are unlike their columns."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import takewhile

import numpy as np

from tnexp.data.cells import Cells, RawTable
from tnexp.data.column import SUSPECT
from tnexp.data.formats.header import FileOptions
from tnexp.data.notation import DATE_TEXT, NUMBER_TEXT
from tnexp.errors import InputError

_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
# This many rows at each end are examined, against a sample of this many from the middle.
_EDGE, _MIDDLE = 10, 2000
# A row is in doubt if one like it would turn up in less than this share of rows.
_RARE = 0.01
_SCALES = ("date", "number")


def _shape(label: str) -> str:
    if DATE_TEXT.fullmatch(label):
        return "date"
    return "number" if NUMBER_TEXT.fullmatch(label) else "phrase" if " " in label else "word"


def check_edges(table: RawTable, options: FileOptions, start: int, end: int) -> None:
    """`start` and `end` are the numbers of the header's first row and of the file's last."""
    rows = np.flatnonzero(table.filled_rows())
    edge = min(_EDGE, len(rows) // 4)
    middle = rows[edge : len(rows) - edge][:: 1 + len(rows) // _MIDDLE]

    @cache
    def profile(k: int) -> tuple[Counter[str], Counter[str]]:
        """How often each label and each shape occurs in the middle of a column."""
        cells, labels, shapes = table.cells(k), Counter[str](), Counter[str]()
        for code, count in zip(*np.unique(cells.codes[middle], return_counts=True), strict=True):
            labels[label := cells.labels[code]] += count
            shapes[_shape(label)] += count * bool(label)
        return labels, shapes

    def unlike(row: int) -> bool:
        """No cell is of its column's sort, and together they are too rare for chance."""
        chances, foreign = [], False
        for k in range(len(table.names)):
            label, (labels, shapes) = _label(table.cells(k), row), profile(k)
            shape, others = _shape(label), labels.keys() - {"", label}
            if not label or label.casefold() in SUSPECT:
                chances.append(len(middle) if label else labels[""] + 1)
            elif (shape in _SCALES and shapes[shape]) or (others and _recurs(table.cells(k), row)):
                return False
            elif others:
                chances.append(1 + min(sum(n == 1 for n in labels.values()), shapes[shape]))
                foreign |= chances[-1] <= len(middle) / 5
        several = len(chances) > 1 or bool(profile(0)[1]["number"])
        return foreign and several and np.log(np.divide(chances, len(middle))).sum() < np.log(_RARE)

    if table.header and options.header is None:
        _check_names(table, options.known, start)
    if table.header and options.header_rows != 1 and (top := [*takewhile(unlike, rows[:edge])]):
        raise InputError(
            f"row {table.index[top[0]]} is unlike the rows below it; if it belongs to the header, "
            f"use --header-rows {table.index[top[-1]] - start + 1}, and else --header-rows 1"
        )
    if options.skip_footer == 0:
        return
    bottom, what = [*takewhile(unlike, rows[::-1][:edge])], "is unlike the rows above it"
    last = rows[-1 - len(bottom)]
    for cells in map(table.cells, range(len(table.names))[: 2 * (options.header is None)]):
        if len(rows) > 1 and _TOTAL.fullmatch(_label(cells, last)) and not _recurs(cells, last):
            bottom, what = [last], "looks like a total"
    if bottom:
        first = table.index[bottom[-1]]
        raise InputError(
            f"row {first} {what}; leave it out with --skip-footer {end - first + 1}, "
            "or keep it with --skip-footer 0"
        )


def _label(cells: Cells, row: int) -> str:
    return cells.labels[cells.codes[row]]


def _recurs(cells: Cells, row: int) -> bool:
    return bool(np.count_nonzero(cells.codes == cells.codes[row]) > 1)


def _check_names(table: RawTable, known: Sequence[str], start: int) -> None:
    """The opposite doubt: a header most of whose names could be cells of their columns."""
    names = table.names
    if known and set(known) <= set(names) and not all(map(str.isdecimal, known)):
        return
    counting = all(map(str.isdecimal, names)) and (np.diff(list(map(int, names))) == 1).all()

    def could_be_a_cell(name: str, cells: Cells) -> bool:
        labels = set(cells.labels) - {""}
        if (shape := _shape(name)) in _SCALES and not counting:
            some = [_shape(label) == shape for label in list(labels)[:20]]
            if re.fullmatch(r"-?\d+[.,]\d+", name) or (len(some) > 5 and 2 * sum(some) > len(some)):
                return True
        return name in labels and len(labels) > 1

    if 2 * sum(could_be_a_cell(name, table.cells(k)) for k, name in enumerate(names)) > len(names):
        raise InputError(
            f"row {start} looks like data, like those below it; "
            "say which it is with --no-header or --header"
        )
