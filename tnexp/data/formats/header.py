"""Where a table starts among a file's records, and what its columns are called."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from tnexp.data.cells import label_of, require_width
from tnexp.data.notation import Hints
from tnexp.errors import InputError

# The separator and the header are found from this many rows that are not blank.
SAMPLE = 50
Record = list[Any]


@dataclass(frozen=True)
class FileOptions:
    """How to read a file. None means: find out, and ask where there is doubt.

    `known` holds the names that a model expects, and `known_header` whether its table had any.
    In a `ragged` table each row is a sequence, and may end early.
    """

    header: bool | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    header_rows: int | None = None
    hints: Hints = Hints()
    known: Sequence[str] = ()
    known_header: bool = True
    ragged: bool = False


class Header(NamedTuple):
    """The columns' names, and the header's first record and the data's, counted from 0."""

    names: list[str]
    start: int
    first: int


def blank(cells: Iterable[Any]) -> bool:
    return not any(map(label_of, cells))


def find_header(top: list[Record], options: FileOptions) -> Header:
    """In the first records of a file, of which those to skip are blank."""
    filled = [[k for k, cell in enumerate(record) if label_of(cell)] for record in top]
    if not any(filled):
        raise InputError("the file is empty" + " below the rows skipped" * bool(options.skip_rows))
    start, depth = next(k for k, cells in enumerate(filled) if cells), options.header_rows or 1
    require_width(len(opening := list(map(label_of, top[start]))))
    positions, named = [str(k) for k in range(len(opening))], options.header
    if named is None and options.known and set(options.known) <= set(positions):
        repeats = set(options.known) <= set(opening) and len(set(opening)) == len(opening)
        named = repeats and (options.known_header or opening in (positions, list(options.known)))
    elif named is None and not options.known_header:
        named = False if opening != list(options.known) else None
    elif named is not False and options.ragged:
        found = _above_sequences(top, start, options)
        start, named = start if found is None else found, named or found is not None
    if named is False:
        return Header(positions, start, start)
    if options.skip_rows is None and not options.ragged:
        start = _first_row(top, filled)
        # A row of questions above a row of their options fills too little to be found first.
        above = filled[start - 1] if start else []
        wider = set(above) - set(filled[start]) or (depth > 1 and max(above, default=0) > 1)
        spans = len(above) > 1 and bool(wider)
        if spans and options.header_rows is None and options.header is None:
            raise InputError(
                f"rows {start} and {start + 1} look like one header; use --header-rows 2, or "
                f"--skip-rows {start} if row {start} is a title"
            )
        start -= spans and depth > 1
    require_width(len(top[start]))
    return Header(_names(top[start : start + depth]), start, start + depth)


def _above_sequences(top: list[Record], start: int, options: FileOptions) -> int | None:
    """The header, if any: it names each position once, and not by the symbols below it."""
    rows = [[label for cell in record if (label := label_of(cell))] for record in top]
    for number, cells in enumerate(rows[start:], start):
        below = {label for row in rows[number + 1 :] for label in row}
        counting = len(cells) > 3 and cells[-3:] in (
            [str(k) for k in range(last - 3, last)]
            for last in range(len(cells) - 1, len(cells) + 2)
        )
        new = bool(below) and 2 * sum(label in below for label in cells) < len(cells)
        if cells and not (new or counting):
            break
        if len(set(cells)) == len(cells) >= max(map(len, rows)) - 1 and len(cells) > 1:
            return number
    if (
        number > start
        and len(rows[start]) == 1 < max(map(len, rows))
        and options.header is None is options.skip_rows
    ):
        raise InputError(
            f"row {start + 1} may be a title; use --skip-rows {start + 1}, or --no-header"
        )
    return None


def _first_row(records: list[Record], filled: list[list[int]]) -> int:
    """Where the table starts. A title or a note above it fills half of the columns at most."""
    widths = Counter(len(record) for record, cells in zip(records, filled, strict=True) if cells)
    width = max(widths, key=lambda w: (w > 1 and widths[w] > 1, widths[w], w))
    used = sorted({k for f, r in zip(filled, records, strict=True) if len(r) == width for k in f})
    for number, (record, cells) in enumerate(zip(records, filled, strict=True)):
        after_index = cells and cells == used[1:]
        if (2 * len(cells) > len(used) or after_index) and len(record) > used[-1]:
            above = len(filled[number - 1]) if number else 0
            if 1 < above == len(records[number - 1]) == len(used) - 1:
                raise InputError(
                    f"row {number} has {above} cells and the rows below it have {len(used)}; if it "
                    f"is the header, name every column, and else use --skip-rows {number}"
                )
            return number
    raise InputError("no row names most of the columns; use --no-header, or --skip-rows to find it")


def _names(rows: list[Record]) -> list[str]:
    """A top cell reaches over empty ones after it. Where it is shared, those below are added."""
    width = max(map(len, rows))
    names, *lower = ([*map(label_of, row), *[""] * (width - len(row))] for row in rows)
    if lower:
        reach: Iterable[str] = accumulate(names, lambda before, name: name or before)
        names = [
            name if own or any(below) else ""
            for name, own, *below in zip(reach, names, *lower, strict=True)
        ]
    for below in lower:
        shared = Counter(names)
        names = [
            ": ".join(filter(None, [name, cell])) if shared[name] > 1 or not name else name
            for name, cell in zip(names, below, strict=True)
        ]
    return names
