"""From a table to a file or to standard output, by the file's ending."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from tnexp.data.cells import Cells, Fillings, RawTable, categorical_text, put
from tnexp.data.formats import delimited
from tnexp.data.reading import PARQUET, SHEETS, STATISTICAL
from tnexp.data.storage import Storage
from tnexp.errors import InputError
from tnexp.files import replacing

_TEXT = ("", ".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".out")
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}


def ending_of(path: Path | None) -> str:
    """Without that of its compression, if it is compressed text."""
    packed = path is not None and path.suffix.lower() in delimited.COMPRESSED
    return "" if path is None else (Path(path.stem) if packed else path).suffix.lower()


def is_text(path: Path | None, source: Path | None = None) -> bool:
    """Whether a table is written there as text. Refuses an ending that no writer has."""
    ending, binary = ending_of(path), PARQUET + SHEETS + STATISTICAL
    if ending in _TEXT or (ending == ending_of(source) and ending not in binary):
        return True
    same = ending == ".xlsm" == ending_of(source)
    if path and ending == path.suffix.lower() and (same or ending in (*PARQUET, ".xlsx")):
        return False
    raise InputError(f"{path}: a table is written as .csv, .tsv, .csv.gz, .parquet or .xlsx")


@contextmanager
def opened(path: Path | None) -> Iterator[BinaryIO]:
    if path is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
        return
    with replacing(path) as stream:
        if compress := delimited.COMPRESSED.get(path.suffix.lower()):
            with compress(stream, "wb") as packed:
                yield packed
        else:
            yield stream


def write_table(
    frame: pd.DataFrame, path: Path | None, header: bool = True, separator: str | None = None
) -> None:
    """Where the path `is_text`, each column holds categorical text, or numbers."""
    with opened(path) as stream:
        if separator or is_text(path):
            delimited.write(
                frame, separator or _SEPARATORS.get(ending_of(path), ","), header, stream
            )
        elif ending_of(path) in PARQUET:
            from tnexp.data.formats import parquet

            parquet.write(frame, stream)
        else:
            from tnexp.data.formats import sheets

            sheets.write(frame, header, stream)


def _keeps_format(table: RawTable, source: Path, path: Path | None) -> bool:
    """Whether the table, read from `source`, can be written to `path` just as it came."""
    before, after = ending_of(source), ending_of(path)
    if table.separator:
        other = after != before and (_SEPARATORS.get(after) == "\t") != (table.separator == "\t")
        return is_text(path, source) and not (other and after in _SEPARATORS)
    return table.rewrite is not None and (after == before or {after, before} <= set(PARQUET))


def write_filled(table: RawTable, fillings: Fillings, source: Path, path: Path | None) -> None:
    """In the table's own format if the path allows, and else converted."""
    if _keeps_format(table, source, path) and table.rewrite:
        with opened(path) as stream:
            table.rewrite(fillings, table.added, stream)
    else:
        write_table(next(filled_frames(table, [fillings], is_text(path))), path, table.header)


def write_copies(frame: pd.DataFrame, table: RawTable, source: Path, path: Path | None) -> None:
    """A frame made of `filled_frames`, with the table's own separator if the path allows."""
    own = table.separator if _keeps_format(table, source, path) else None
    write_table(frame, path, table.header, own)


def filled_frames(table: RawTable, each: Iterable[Fillings], text: bool) -> Iterator[pd.DataFrame]:
    """The table with each of these fillings, for `write_table`."""
    for fillings in each:
        columns = {k: converted(table, k, fillings.get(k), text) for k in range(len(table.names))}
        yield pd.DataFrame(columns).set_axis(table.names, axis=1)


def converted(
    table: RawTable, k: int, filling: tuple[np.ndarray, Any] | None, text: bool
) -> pd.Series:
    """One column, for `write_table`."""
    column = table.columns[k]
    if text and isinstance(column, Cells) and column.text:
        labels = [*column.labels, ""]
        codes = column.codes.astype(np.intp) % (len(column.labels) + 1)
        if filling:
            codes[filling[0]] = filling[1].codes.astype(np.intp) + len(labels)
            labels += list(filling[1].categories)
        return pd.Series(categorical_text(labels, codes))
    if isinstance(column, pd.Series):
        values = column.reset_index(drop=True)
    else:
        each = np.array([*column.values, None], object)[column.codes]
        values = pd.Series(np.where(column.filled, each, None), dtype=object)
    if filling:
        values = put(values, *filling)
    if text or table.separator:
        if values.dtype == object:  # lists and records too
            texts = [str(np.asarray(v).tolist()) if is_list_like(v) else v for v in values]
            values = pd.Series(texts, dtype=object)
        cells = Cells.of(table.names[k], values)
        labels, codes = [*cells.labels, *[""] * bool((cells.codes < 0).any())], cells.codes
        if text:
            return pd.Series(categorical_text(labels, codes))
        storage = Storage.of(Cells(codes, labels, text=True), np.array(labels, object) != "")
        return pd.Series(storage.values(labels).take(codes))
    return values if isinstance(column, pd.Series) else values.infer_objects()
