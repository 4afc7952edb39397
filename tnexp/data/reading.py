"""From a file to a table, by the file's ending."""

import csv
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from tnexp.data.cells import RawTable
from tnexp.data.formats import delimited
from tnexp.data.formats.header import FileOptions
from tnexp.errors import InputError

PARQUET, SHEETS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".ods")
STATISTICAL = (".sav", ".zsav", ".dta")


def read_table(path: Path, options: FileOptions | None = None, whole: bool = False) -> RawTable:
    """Unless it is wanted `whole`, to be written again, the table is without its empty rows."""
    with reading(path, options := options or FileOptions()):
        table = _read(path, options, whole)
        if not (filled := table.filled_rows()).any() and not (whole and len(table)):
            raise InputError("the table has no rows")
    table.hints = options.hints
    return table if whole else table.take(filled)


@contextmanager
def reading(path: Path, options: FileOptions) -> Iterator[None]:
    """Whatever goes wrong with the file becomes one line that names it."""
    if not path.exists() or path.is_dir():
        raise InputError(f"{path}: no such file")
    try:
        yield
    except UnicodeError:
        raise InputError(f"{path}: {_not_text(options.encoding)}") from None
    except (InputError, pa.ArrowException, csv.Error, LookupError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _read(path: Path, options: FileOptions, whole: bool) -> RawTable:
    """The readers are imported late, since each takes a while and a command needs just one."""
    suffix = path.suffix.lower()
    skips = options.skip_rows or options.skip_footer or (options.header_rows or 1) > 1
    if skips and suffix in PARQUET + STATISTICAL:
        raise InputError(f"a {suffix} file has no header or footer rows to skip")
    if suffix in SHEETS:
        from tnexp.data.formats import sheets

        return sheets.read(path.read_bytes(), options, suffix)
    if suffix in STATISTICAL:
        from tnexp.data.formats import statistical

        return statistical.read(path, suffix, options.encoding)
    with delimited.COMPRESSED.get(suffix, open)(path, "rb") as stream:
        if suffix in PARQUET:
            from tnexp.data.formats import parquet

            return parquet.read(stream)
        return delimited.read(stream, options, whole)


def _not_text(encoding: str | None) -> str:
    advice = "If it is text, name its encoding, as in --encoding cp1252 or --encoding utf-16"
    if encoding:
        advice = "It may be UTF-8, which needs no --encoding, or in another encoding"
    return (
        f"not {encoding or 'UTF-8'} text. {advice}. Or it is not text at all: of binary files, "
        "only Parquet, spreadsheets, SPSS and Stata are read, by their endings"
    )
