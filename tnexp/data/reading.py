"""From a file to a table of text: CSV and its kin, Parquet and spreadsheets."""

import csv
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from tnexp.data.text import as_text, check_names, label_of, text_column
from tnexp.errors import InputError, unknown

SEPARATORS = [",", ";", "\t", "|"]
PARQUET, SHEETS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".ods")
# The separator and the header are found from this many rows that are not blank.
_SAMPLE = 50
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


@dataclass(frozen=True)
class FileOptions:
    """How to read a file. None means: find out."""

    header: bool | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None


def read_table(
    path: Path, options: FileOptions | None = None, known: Sequence[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """The file's cells as text, and notes on what was skipped. Empty rows are left out.

    The index is the row's number as a spreadsheet shows it. `known` holds the column names that a
    model expects; they settle whether there is a header.
    """
    options, suffix = options or FileOptions(), path.suffix.lower()
    if not path.exists() or path.is_dir():
        raise InputError(f"{path}: no such file")
    try:
        if suffix in PARQUET:
            frame = pd.read_parquet(path)
            frame = as_text(frame.reset_index(drop=not any(frame.index.names)))
            return _without_empty_rows(frame.set_axis(pd.RangeIndex(1, len(frame) + 1))), []
        if suffix in SHEETS:
            return _tabulate(iter(_sheet(path, options.sheet)), options.header, known)
        with path.open(encoding=options.encoding or "utf-8-sig", newline="") as stream:
            return _tabulate(_records(stream, options.separator), options.header, known)
    except UnicodeError:
        raise InputError(
            f"{path}: not {options.encoding or 'UTF-8'} text; "
            "name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except (InputError, pa.ArrowException, csv.Error, LookupError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None


def _records(lines: Iterator[str], separator: str | None) -> Iterator[list[str]]:
    top, sample = list[str](), list[str]()
    for line in lines:
        top.append(line if top else line.removeprefix("\ufeff"))
        sample += top[-1:] if line.strip() else []
        if len(sample) == _SAMPLE:
            break
    if any("\0" in line for line in sample):
        raise UnicodeError
    # The line added at the end comes out as an empty record, unless a quote was left open.
    everything = itertools.chain(top, lines, ["\n"])
    record: list[str] = []
    for record in csv.reader(
        everything, delimiter=separator or _sniff(sample), skipinitialspace=True
    ):
        yield record
    if record:
        raise InputError(f"a quote is never closed, near {record[-1][:30]!r}")


def _sniff(lines: list[str]) -> str:
    """The separator. Only those that split the most rows alike are put to the sniffer."""
    alike = {}
    for separator in SEPARATORS:
        widths = list(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
        commonest = max(Counter(width for width in widths if width > 1).values(), default=0)
        alike[separator] = commonest if 3 * commonest > len(widths) else 0
    present = [separator for separator in SEPARATORS if 0 < alike[separator] == max(alike.values())]
    if len(present) < 2:
        return (present or SEPARATORS)[0]
    from clevercsv import Detector

    dialect = Detector().detect("".join(lines)[:50_000], delimiters=present)
    if dialect is None or not dialect.delimiter:
        raise InputError("cannot tell which separator it uses; name it with --separator")
    return str(dialect.delimiter)


def _sheet(path: Path, name: str | None) -> list[list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        if name is not None and name not in book.sheet_names:
            raise unknown("sheet", name, book.sheet_names)
        sheets = {n: book.get_sheet_by_name(n) for n in ([name] if name else book.sheet_names)}
    except CalamineError as error:
        raise InputError(f"not a readable spreadsheet ({error})") from None
    filled = [title for title, sheet in sheets.items() if sheet.height]
    if len(filled) > 1:
        raise InputError(f"several sheets hold data ({', '.join(filled)}); pick one with --sheet")
    rows = sheets[filled[0]].to_python(skip_empty_area=False) if filled else []
    return [[label_of(cell) for cell in row] for row in rows]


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


def _tabulate(
    records: Iterator[list[str]], header: bool | None, known: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    top: list[list[str]] = []
    filled: list[int] = []
    for record in records:
        filled += [] if _blank(record) else [len(top)]
        top.append(record)
        if len(filled) == _SAMPLE:
            break
    if not filled:
        raise InputError("the file is empty")
    positions = [str(k) for k in range(len(top[filled[0]]))]
    if header is None and known and set(known) <= set(positions):
        header = set(known) <= {cell.strip() for cell in top[filled[0]]} and (
            len(set(top[filled[0]])) == len(positions)
        )
    start = filled[0] if header is False else _first_row(top)
    names = positions if header is False else [label_of(cell) for cell in top[start]]
    check_names([str(k) for k in range(len(names))])
    first = start + (header is not False)
    needed = max(k for k, name in enumerate(names) if name) + 1
    columns = _columns(itertools.chain(top[first:], records), len(names), needed, first + 1)
    kept = [
        (k, n, c)
        for k, (n, c) in enumerate(zip(names, columns, strict=True))
        if n or (c != "").any()
    ]
    recurring = sum(_is_a_cell(name, column) for _, name, column in kept)
    if header is None and 2 * recurring > len(kept) and not (known and set(known) <= set(names)):
        raise InputError(
            f"row {start + 1} looks like data, like those below it; "
            "say which it is with --no-header or --header"
        )
    names = check_names([name or f"column {k + 1}" for k, name, _ in kept])
    frame = pd.DataFrame({name: k[2] for name, k in zip(names, kept, strict=True)}, copy=False)
    frame.index = pd.RangeIndex(first + 1, first + 1 + len(frame))
    frame.attrs["header"] = header is not False
    skipped = filled.index(start)
    notes = [f"skipped {skipped} row(s) above the header in row {start + 1}"] if skipped else []
    frame = _without_empty_rows(frame)
    for _, column in frame.iloc[:, :2].items():
        last = column.iloc[-1]
        if (
            len(frame) > 1
            and _TOTAL.fullmatch(last)
            and (column == last).sum() == 1
            and header is None
        ):
            raise InputError(
                f"row {frame.index[-1]} looks like a total; remove it, or keep it with --header"
            )
    return frame, notes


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


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    filled = np.zeros(len(frame), bool)
    for _, column in frame.items():
        filled |= column.array != ""
    if not filled.any():
        raise InputError("the table has no rows")
    end = len(filled) - filled[::-1].argmax()
    return frame.iloc[:end] if filled[:end].all() else frame[filled]
