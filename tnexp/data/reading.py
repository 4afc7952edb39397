"""From a file to a table of text: CSV and its kin, Parquet and spreadsheets."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa

from tnexp.data.records import SAMPLE, tabulate, without_empty_rows
from tnexp.data.text import as_text, label_of
from tnexp.errors import InputError, unknown

SEPARATORS = [",", ";", "\t", "|"]
PARQUET, SHEETS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".ods")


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
            return without_empty_rows(frame.set_axis(pd.RangeIndex(1, len(frame) + 1))), []
        if suffix in SHEETS:
            return tabulate(iter(_sheet(path, options.sheet)), options.header, known)
        with path.open(encoding=options.encoding or "utf-8-sig", newline="") as stream:
            return tabulate(_records(stream, options.separator), options.header, known)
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
        if len(sample) == SAMPLE:
            break
    if any("\0" in line for line in sample):
        raise UnicodeError
    # The line added at the end comes out as an empty record, unless a quote was left open.
    everything = itertools.chain(top, lines, ["\n"])
    record: list[str] = []
    separator = separator or _sniff(sample)
    for record in csv.reader(everything, delimiter=separator, skipinitialspace=True):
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
    words = {len(line.split()) for line in lines}
    if not present and len(lines) > 2 and len(words) == 1 and words != {1}:
        raise InputError("spaces may separate its columns; use --separator ' ', or else ','")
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
