"""From a file's records to a table: where it starts, what its columns are called, its cells."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from tnexp.data.text import check_names, label_of, text_column
from tnexp.errors import InputError

# The separator and the header are found from this many rows that are not blank.
SAMPLE = 50
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


def tabulate(
    records: Iterator[list[str]], header: bool | None, known: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The table and notes on it. Where `header` is None, a doubt about its rows is an error."""
    top, filled = _sample(records)
    opening = [label_of(cell) for cell in top[filled[0]]]
    positions = [str(k) for k in range(len(opening))]
    if header is None and known and set(known) <= set(positions):  # fitted with --no-header
        header = set(known) <= set(opening) and len(set(opening)) == len(opening)
    start = filled[0] if header is False else _first_row(top)
    names = positions if header is False else [label_of(cell) for cell in top[start]]
    check_names([str(k) for k in range(len(names))])
    first = start + (header is not False)
    needed = max(k for k, name in enumerate(names) if name) + 1
    columns = _columns(itertools.chain(top[first:], records), len(names), needed, first + 1)
    kept = [k for k, name in enumerate(names) if name or (columns[k] != "").any()]
    recurring = sum(_is_a_cell(names[k], columns[k]) for k in kept)
    if header is None and 2 * recurring > len(kept) and not (known and set(known) <= set(names)):
        raise InputError(
            f"row {start + 1} looks like data, like those below it; "
            "say which it is with --no-header or --header"
        )
    names = check_names([names[k] or f"column {k + 1}" for k in kept])
    frame = pd.DataFrame(dict(zip(names, (columns[k] for k in kept), strict=True)), copy=False)
    frame = without_empty_rows(frame.set_axis(pd.RangeIndex(first + 1, first + 1 + len(frame))))
    frame.attrs["header"] = header is not False
    if header is None:
        _refuse_total(frame)
    skipped = filled.index(start)
    return frame, [f"skipped {skipped} row(s) above the header in row {start + 1}"] * bool(skipped)


def _sample(records: Iterator[list[str]]) -> tuple[list[list[str]], list[int]]:
    """The first records, and the positions of those that are not blank."""
    top, filled = list[list[str]](), list[int]()
    for record in records:
        filled += [] if _blank(record) else [len(top)]
        top.append(record)
        if len(filled) == SAMPLE:
            break
    if not filled:
        raise InputError("the file is empty")
    return top, filled


def _refuse_total(frame: pd.DataFrame) -> None:
    for _, cells in frame.iloc[:, :2].items():
        last = cells.iloc[-1]
        if len(frame) > 1 and _TOTAL.fullmatch(last) and (cells == last).sum() == 1:
            raise InputError(
                f"row {frame.index[-1]} looks like a total; remove it, or keep it with --header"
            )


def _blank(cells: Iterable[str]) -> bool:
    return not "".join(cells).strip()


def _first_row(records: list[list[str]]) -> int:
    """Where the table starts. A title or a note above it fills half of the columns at most."""
    widths = Counter(len(record) for record in records if not _blank(record))
    width = max(widths, key=lambda w: (w > 1 and widths[w] > 1, widths[w], w))
    filled = [[k for k, cell in enumerate(record) if cell.strip()] for record in records]
    used = sorted({k for f, r in zip(filled, records, strict=True) if len(r) == width for k in f})
    for number, (record, cells) in enumerate(zip(records, filled, strict=True)):
        after_index = cells and cells == used[1:]
        if (2 * len(cells) > len(used) or after_index) and len(record) > used[-1]:
            above = len(filled[number - 1]) if number else 0
            if 1 < above == len(records[number - 1]) == len(used) - 1:
                raise InputError(
                    f"row {number} has {above} cells and the rows below it have {len(used)}; "
                    "if it is the header, name every column, and if it is a title, remove it"
                )
            return number
    raise InputError("no row names most of the columns; if there is no header, use --no-header")


def _is_a_cell(name: str, column: pd.Categorical) -> bool:
    """Whether a would-be name is a fraction, or one of several labels in its own column."""
    labels = column.categories.drop("")
    return bool(re.fullmatch(r"-?\d+[.,]\d+", name)) or (name in labels and len(labels) > 1)


def _columns(
    records: Iterator[list[str]], width: int, needed: int, number: int
) -> list[pd.Categorical]:
    """The records as columns, read a chunk at a time so that a cell takes about a byte."""
    codes: list[dict[str, int]] = [defaultdict(itertools.count().__next__) for _ in range(width)]
    pieces: list[list[np.ndarray]] = [[np.empty(0, np.uint8)] for _ in range(width)]
    while chunk := list(itertools.islice(records, min(512, 32 + 500_000 // width))):
        for offset, record in enumerate(chunk):
            if len(record) != width:
                if not _blank(record if len(record) < needed else record[width:]):
                    raise InputError(
                        f"row {number + offset} has {len(record)} cell(s), "
                        f"but the table has {needed} column(s)"
                    )
                chunk[offset] = (record + [""] * width)[:width]
        for cells, seen, column in zip(zip(*chunk, strict=True), codes, pieces, strict=True):
            piece = np.fromiter(map(seen.__getitem__, cells), np.uint32, len(cells))
            column.append(piece.astype(np.min_scalar_type(len(seen))))
        number += len(chunk)
    return [text_column(np.concatenate(pieces.pop(0)), seen) for seen in codes]


def without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    filled = np.zeros(len(frame), bool)
    for _, column in frame.items():
        filled |= column.array != ""
    if not filled.any():
        raise InputError("the table has no rows")
    end = len(filled) - filled[::-1].argmax()
    return frame.iloc[:end] if filled[:end].all() else frame[filled]
