"""CSV and its kin, plain or compressed."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tnexp.data.cells import Cells, Fillings, RawTable, label_of
from tnexp.data.formats.header import SAMPLE, FileOptions
from tnexp.data.formats.records import Grid, tabulate
from tnexp.data.notation import NUMBER_TEXT
from tnexp.errors import InputError

SEPARATORS = [",", ";", "\t", "|"]
COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_NOT_TABLES = {
    "FASTA sequences": r">[^\n]*\n[A-Za-z*-]+\s*\n(>|[A-Za-z*-]{20})",
    "an ARFF file": r"(?i)(%[^\n]*\n)*@relation\s",
    "JSON": r'(\[\s*)?\{\s*"[^"]*"\s*:',
    "XML or HTML": r"(?i)<(\?xml|!doctype|html|table)\b",
}
# A spreadsheet would run such a cell, but for an apostrophe before it.
_FORMULA = re.compile(r"'*([=@].|[-+].*\w)", re.DOTALL)
_CELLS = 2**21


def _runs(label: str) -> bool:
    return bool(_FORMULA.match(label)) and not NUMBER_TEXT.fullmatch(label.lstrip("'"))


def _label(field: str) -> str:
    label = label_of(field)
    return label[1:] if label[:1] == "'" and _runs(label) else label


def _cells(codes: np.ndarray, fields: list[str]) -> Cells:
    return Cells(codes, list(map(_label, fields)), text=True)


def read(stream: BinaryIO, options: FileOptions, rewritable: bool) -> RawTable:
    encoding, skipped = options.encoding or "utf-8", options.skip_rows or 0
    with io.TextIOWrapper(stream, encoding, newline="") as text:
        lines: Iterable[str] = list(text) if rewritable else text
        separator, records = _records(iter(lines), options)
        table, grid = tabulate(records, options, _cells)
    table = replace(table, keys=list(map(_label, table.keys)), separator=separator)
    # Tab-separated files are often written without quoting, so a quote there may be just a quote.
    width = len(grid.places)
    for k in range(width if width > 1 and separator == "\t" else 0):
        cells = table.cells(k)
        for code, label in enumerate(cells.labels):
            if "\n" in label and label.count("\t") >= width - 2 + (width == 2):
                row = table.index[int(np.argmax(cells.codes == code))]
                raise InputError(
                    f"a quote in row {row} swallows the rows below it; close or remove it"
                )
    if isinstance(lines, list):
        table.rewrite = partial(_rewrite, lines, separator, skipped, encoding, grid)
    return table


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _records(lines: Iterator[str], options: FileOptions) -> tuple[str, Iterator[list[str]]]:
    """The separator and the records. A skipped line is a blank record, whatever it holds."""
    separator, skipped = options.separator, options.skip_rows or 0
    top, sample = ["\n" for _ in itertools.islice(lines, skipped)], list[str]()
    for line in lines:
        top.append(line if top else line.removeprefix("\ufeff"))
        sample += top[-1:] if line.strip() else []
        if len(sample) == SAMPLE:
            break
    if "\0" in (start := "".join(sample)):
        raise UnicodeError
    for name, pattern in _NOT_TABLES.items():
        if re.match(pattern, start) and not separator:
            advice = "use --sequences, on a .fasta file" if "FASTA" in name else "convert it to CSV"
            raise InputError(f"this looks like {name}, not a table; {advice}")
    separator = separator or (
        max(SEPARATORS, key=start.count) if options.ragged else _sniff(sample)
    )

    def records() -> Iterator[list[str]]:
        # The line added at the end comes out as an empty record, unless a quote was left open.
        reader = _reader(itertools.chain(top, lines, ["\n"]), separator)
        record = next(reader)
        for following in reader:
            yield record
            record = following
        if record:
            raise InputError(f"a quote is never closed, near {record[-1][:30]!r}")

    return separator, records()


def _sniff(lines: list[str]) -> str:
    """The separator. Only those that split the most rows alike are put to the sniffer."""
    alike = {}
    for separator in SEPARATORS:
        widths = list(map(len, _reader(lines, separator)))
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


def _field(label: str, separator: str, quoted: bool = False) -> str:
    """A label as it stands within a row."""
    label = "'" * _runs(label) + label
    quoted = quoted or separator in label or '"' in label or "\n" in label or "\r" in label
    return '"' + label.replace('"', '""') + '"' if quoted else label


def _rewrite(
    lines: list[str], separator: str, skipped: int, encoding: str, grid: Grid, fillings: Fillings,
    added: Sequence[str], stream: BinaryIO,
) -> None:  # fmt: skip
    """Only the filled fields change. They keep their quotes, and the spaces before them."""
    changes = defaultdict(list)
    for number, place, name in grid.titles(added):
        changes[number].append((place, (_field(name, separator),) * 2))
    for k, (rows, values) in fillings.items():
        place = grid.place(k)
        spelt = [
            (_field(label, separator), _field(label, separator, True))
            for label in values.categories
        ]
        for number, code in zip(grid.index[rows].tolist(), values.codes.tolist(), strict=True):
            changes[number].append((place, spelt[code]))
    mark = "\ufeff" * lines[0].startswith("\ufeff")
    lines = [lines[0].removeprefix("\ufeff"), *lines[1:]]
    escaped, out = re.escape(separator), [mark, *lines[:skipped]]
    pattern = re.compile(rf'( *(?:"(?:[^"]|"")*")?[^{escaped}]*){escaped}')
    reader, start = _reader(lines[skipped:], separator), skipped
    for number, _ in enumerate(reader, skipped + 1):
        text, start = "".join(lines[start : skipped + reader.line_num]), skipped + reader.line_num
        if number in changes:
            body = text.rstrip("\r\n")
            simple = '"' not in body and separator != " "
            fields = body.split(separator) if simple else pattern.findall(body + separator)
            for place, (bare, quoted) in changes[number]:
                fields += [""] * (place + 1 - len(fields))
                old = fields[place].lstrip(" ")
                fields[place] = fields[place].removesuffix(old) + (
                    quoted if old[:1] == '"' else bare
                )
            text = separator.join(fields) + text[len(body) :]
        out.append(text)
    try:
        stream.write("".join(out).encode(encoding))
    except UnicodeEncodeError as error:
        letters = error.object[error.start : error.end]
        raise InputError(f"{encoding} cannot hold {letters!r}; save the table as UTF-8") from None


def write(frame: pd.DataFrame, separator: str, header: bool, stream: BinaryIO) -> None:
    """Columns of categorical text, or of numbers. A label is quoted once, and Arrow joins them."""
    alone, columns = frame.shape[1] == 1, []
    if header:
        names = (_field(label_of(name), separator) for name in frame.columns)
        stream.write((separator.join(names) + "\n").encode())
    for _, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            labels = [_field(t, separator, alone and not t) for t in column.cat.categories]
            columns.append(
                pa.DictionaryArray.from_arrays(column.array.codes, pa.array(labels, pa.string()))
            )
        else:
            columns.append(pa.array(column.to_numpy(), from_pandas=True))
    step = max(1, _CELLS // len(columns))
    for start in range(0, len(frame), step):
        cells = [column[start : start + step].cast(pa.string()).fill_null("") for column in columns]
        lines = pc.binary_join_element_wise(*cells, separator)
        stream.write("\n".join([*lines.to_pylist(), ""]).encode())
