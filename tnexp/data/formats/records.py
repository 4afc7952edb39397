"""From the records of a text file or a sheet to a table."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tnexp.data.cells import Cells, RawTable
from tnexp.data.formats.edges import check_edges
from tnexp.data.formats.header import SAMPLE, FileOptions, Header, Record, blank, find_header
from tnexp.errors import InputError

# A row of another width within this many of the end may be a note.
_NOTES = 20


class Grid(NamedTuple):
    """Where a table lies among its file's records: each row's number, and each column's place."""

    header: Header
    index: pd.Index
    places: list[int]

    def place(self, k: int) -> int:
        """A column that was added comes after all of the header's."""
        beyond = k - len(self.places)
        return self.places[k] if beyond < 0 else len(self.header.names) + beyond

    def titles(self, added: Sequence[str]) -> Iterator[tuple[int, int, str]]:
        """The row number, place and text of each cell that names an added column."""
        for number in range(self.header.start + 1, self.header.first + 1):
            for k, name in enumerate(added, len(self.places)):
                yield number, self.place(k), name * (number == self.header.start + 1)


def tabulate(
    records: Iterator[Record], options: FileOptions, cells_of: Callable[..., Cells],
    found: Callable[[Header], None] = lambda _: None,
) -> tuple[RawTable, Grid]:  # fmt: skip
    """The table, and where it lies. `found` hears of the header before the rest.

    A row of empty cells between others is kept. Blank lines and padding at the ends are not.
    """
    records, top, count = _without_last(records, options.skip_footer or 0), list[Record](), 0
    if options.ragged:
        width = max(map(len, every := list(records)), default=0)
        records = (record + [""] * (width - len(record)) * bool(record) for record in every)
    for record in records:
        top.append(record)
        if (count := count + (not blank(record))) == SAMPLE + (options.header_rows or 0):
            break
    found(header := find_header(top, options))
    names, start, first = header
    needed = max(k for k, name in enumerate(names) if name) + 1
    body = itertools.chain(top[first:], records)
    codes, values, lines = _columns(body, len(names), needed, first + 1, options.skip_footer or 0)
    columns = list(map(cells_of, codes, values, strict=True))
    kept = [k for k, name in enumerate(names) if name or columns[k].filled.any()]
    keys = [names[k] or f"column {k + 1}" for k in kept]
    index = pd.RangeIndex(first + 1, first + 1 + len(codes[0]))
    table = RawTable(keys, index, [columns[k] for k in kept], first > start, options.hints)
    if not (filled := table.filled_rows()).any():
        raise InputError("the table has no rows")
    inside = (filled.cumsum() > 0) & (filled[::-1].cumsum()[::-1] > 0)
    inside[lines] = False
    table = table.take(inside)
    if not options.ragged:
        check_edges(table, options, start + 1, index[-1] + (options.skip_footer or 0))
    if skipped := sum(not blank(record) for record in top[:start]):
        table.notes.append(f"skipped {skipped} row(s) above the header in row {start + 1}")
    return table, Grid(header, table.index, kept)


def _without_last(records: Iterator[Record], count: int) -> Iterator[Record]:
    held = deque(itertools.islice(records, count))
    for record in records:
        held.append(record)
        yield held.popleft()


def _columns(
    records: Iterator[Record], width: int, needed: int, number: int, skipped: int
) -> tuple[list[np.ndarray], list[list[Any]], list[int]]:
    """Each column's codes and distinct cells, and which rows are blank lines.

    The records are taken a chunk at a time, so that a cell takes about a byte.
    """
    seen: list[dict[Any, int]] = [defaultdict(itertools.count().__next__) for _ in range(width)]
    pieces: list[list[np.ndarray]] = [[np.empty(0, np.int8)] for _ in range(width)]
    done, lines = 0, []
    while chunk := list(itertools.islice(records, min(512, 32 + 500_000 // width))):
        for offset, record in enumerate(chunk):
            if len(record) == width:
                continue
            if not blank(record if len(record) < needed else record[width:]):
                left = len(chunk) - offset + len(list(itertools.islice(records, _NOTES)))
                raise InputError(
                    f"row {number + done + offset} has {len(record)} cell(s), but the table has "
                    f"{needed} column(s)"
                    + f"; if it is a note, use --skip-footer {left + skipped}"
                    * (left < _NOTES)
                )
            lines += [done + offset] * (len(record) < needed > 1)
            chunk[offset] = (record + [""] * width)[:width]
        for cells, codes, column in zip(zip(*chunk, strict=True), seen, pieces, strict=True):
            piece = np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells))
            column.append(piece.astype(np.min_scalar_type(-len(codes))))
        done += len(chunk)
    return [np.concatenate(pieces.pop(0)) for _ in seen], list(map(list, seen)), lines
