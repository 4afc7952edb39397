"""From a table to a file or to standard output."""

import csv
import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tnexp.data.reading import PARQUET, SHEETS
from tnexp.errors import InputError
from tnexp.files import replacing

_CELLS = 2**21
_SHEET_ROWS, _SHEET_COLUMNS = 2**20 - 1, 2**14


def write_table(frame: pd.DataFrame, path: Path | None, header: bool = True) -> None:
    """Write in the format that the file's ending names: by default, and without a file, CSV."""
    suffix = path.suffix.lower() if path else ""
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(_delimited(frame, ",", header))
        return
    with replacing(path) as stream:
        if suffix in PARQUET:
            frame.to_parquet(stream, index=False)
        elif suffix == ".xlsx":
            _sheet(frame, stream, header)
        elif suffix in SHEETS:
            raise InputError(f"{path}: of the spreadsheet formats, only .xlsx can be written")
        else:
            stream.writelines(_delimited(frame, "\t" if suffix == ".tsv" else ",", header))


def _quoted(labels: Iterable[object], separator: str) -> list[str]:
    """Each label as the csv module writes it within a row."""
    buffer, cells = io.StringIO(), []
    writer = csv.writer(buffer, delimiter=separator)
    for label in labels:
        buffer.seek(0)
        buffer.truncate()
        writer.writerow([label, ""])
        cells.append(buffer.getvalue()[:-3])
    return cells


def _delimited(frame: pd.DataFrame, separator: str, header: bool) -> Iterator[bytes]:
    """The text in pieces. A label is quoted once, not once for each cell, and Arrow joins them."""
    if header:
        yield (separator.join(_quoted(frame.columns, separator)) + "\n").encode()
    columns = []
    for _, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            labels = pa.array(_quoted(column.cat.categories, separator), pa.string())
            columns.append(pa.DictionaryArray.from_arrays(column.cat.codes.to_numpy(), labels))
        else:
            columns.append(pa.array(column.to_numpy()))
    step = max(1, _CELLS // len(columns))
    for start in range(0, len(frame), step):
        cells = [column[start : start + step].cast(pa.string()) for column in columns]
        lines = pc.binary_join_element_wise(*cells, separator)
        yield "\n".join([*lines.to_pylist(), ""]).encode()


def _sheet(frame: pd.DataFrame, stream: BinaryIO, header: bool) -> None:
    if len(frame) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise InputError("the table is too large for a spreadsheet; write .csv or .parquet")
    text_stays_text = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
    with pd.ExcelWriter(stream, engine="xlsxwriter", engine_kwargs=text_stays_text) as writer:
        frame.to_excel(writer, index=False, header=header)
