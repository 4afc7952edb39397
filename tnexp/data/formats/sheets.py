"""Spreadsheets.

An .xlsx is filled by editing the XML of its one sheet. A library that loaded and saved the whole
workbook would drop its charts and the values of its formulas.
"""

import datetime
import io
import posixpath
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from lxml import etree
from python_calamine import CalamineError, CalamineWorkbook
from xlsxwriter import Workbook
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from tnexp.data.cells import Cells, Fillings, RawTable, label_of, listed
from tnexp.data.formats.header import FileOptions, Header
from tnexp.data.formats.records import Grid, tabulate
from tnexp.errors import InputError, unknown

_MOST_ROWS, _MOST_COLUMNS, _MOST_LETTERS = 2**20 - 1, 2**14, 2**15 - 1


def read(content: bytes, options: FileOptions, suffix: str) -> RawTable:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise unknown("sheet", options.sheet, book.sheet_names)
        names = [options.sheet] if options.sheet else book.sheet_names
        merged = suffix != ".ods"  # there, the library cannot tell
        sheets = [book.get_sheet_by_name(name, load_merged_cells=merged) for name in names]
    except CalamineError as error:
        raise InputError(f"not a readable spreadsheet ({error})") from None
    if len(filled := [sheet for sheet in sheets if sheet.height]) > 1:
        titles = ", ".join(sheet.name for sheet in filled)
        raise InputError(f"several sheets hold data ({titles}); pick one with --sheet")
    rows: Any = filled[0].to_python(skip_empty_area=False) if filled else []
    rows[: options.skip_rows or 0] = [[] for _ in rows[: options.skip_rows or 0]]
    covered = set()

    def spread_merged(header: Header) -> None:
        for (top, left), (bottom, right) in filled[0].merged_cell_ranges or []:
            for row in range(top, min(bottom + 1, len(rows)) if top >= header.first else 0):
                for k in range(left, min(right + 1, len(rows[row]))):
                    rows[row][k] = rows[top][left]
                    covered.update([(row, k)] if (row, k) != (top, left) else [])

    table, grid = tabulate(iter(rows), options, Cells, spread_merged)
    if suffix in (".xlsx", ".xlsm"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        member, epoch = _locate(archive, filled[0].name)
        if unread := _unread(archive.read(member), set(table.index), set(grid.places)):
            where = listed([xl_rowcol_to_cell(*place) for place in unread])
            table.notes.append(f"errors and formulas without a value count as missing: {where}")
        table.rewrite = partial(_rewrite, archive, member, epoch, grid, covered)
    return table


def _parse(xml: bytes) -> Any:
    return etree.fromstring(xml, etree.XMLParser(resolve_entities=False, huge_tree=True))


def _locate(archive: zipfile.ZipFile, name: str) -> tuple[str, datetime.datetime]:
    """The sheet's file in the archive, and the day from which the workbook counts its dates."""
    book = _parse(archive.read("xl/workbook.xml"))
    links = _parse(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(sheet for sheet in book.iter("{*}sheet") if sheet.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(each.get("Target") for each in links if each.get("Id") == link)
    late = any(each.get("date1904") in ("1", "true") for each in book.iter("{*}workbookPr"))
    epoch = datetime.datetime(1904, 1, 1) if late else datetime.datetime(1899, 12, 30)
    return posixpath.normpath(posixpath.join("xl", target)).lstrip("/"), epoch


def _numbered(parent: Any, tag: str) -> Iterator[tuple[int, Any]]:
    """Rows or cells with their places from 0. One that names no place follows the last."""
    place = -1
    for element in parent.iterchildren(f"{{*}}{tag}"):
        place += 1
        if name := element.get("r"):
            place = int(name) - 1 if tag == "row" else xl_cell_to_rowcol(name)[1]
        yield place, element


def _unread(xml: bytes, numbers: set[int], places: set[int]) -> list[tuple[int, int]]:
    """The table's cells that hold an error, or a formula that was never calculated."""
    if b"f>" not in xml and b't="e"' not in xml:
        return []
    return [
        (row, k)
        for row, element in _numbered(_parse(xml).find("{*}sheetData"), "row")
        for k, cell in _numbered(element, "c")
        if row + 1 in numbers and k in places
        if cell.get("t") == "e" or (cell.find("{*}f") is not None and not cell.findtext("{*}v"))
    ]


def _children(parent: Any, tag: str, wanted: Any, name: Any) -> dict[int, Any]:
    """The rows or cells by place, with empty ones made for the `wanted` places that have none."""
    found = dict(_numbered(parent, tag))
    if absent := set(wanted) - set(found):
        others = [child for child in parent if etree.QName(child).localname != tag]
        found |= {place: etree.Element(etree.QName(parent, tag)) for place in absent}
        parent[:] = [found[place] for place in sorted(found)] + others
        for place, element in found.items():
            element.set("r", name(place))
    return found


def _rewrite(
    archive: zipfile.ZipFile, member: str, epoch: datetime.datetime, grid: Grid,
    covered: set[tuple[int, int]], fillings: Fillings, added: Sequence[str], stream: BinaryIO,
) -> None:  # fmt: skip
    """A filled cell with no style of its own takes that of its column, and a date always does."""
    changes: dict[int, dict[int, Any]] = defaultdict(dict)
    for number, place, name in grid.titles(added):
        changes[number - 1].update({place: name} if name else {})
    for k, (positions, values) in fillings.items():
        for number, value in zip(grid.index[positions].tolist(), values, strict=True):
            changes[number - 1][grid.place(k)] = _plain(value)
    root, styles = _parse(archive.read(member)), dict[int, str | None]()
    for extent in root.findall("{*}dimension") if added else ():  # a reader may trust it
        root.remove(extent)
    rows = _children(root.find("{*}sheetData"), "row", changes, lambda row: str(row + 1))
    for row in (number - 1 for number in grid.index if number - 1 in rows):
        for k, cell in _numbered(rows[row], "c"):
            if len(cell) and k not in changes.get(row, ()):
                styles.setdefault(k, cell.get("s"))
        if all(grid.place(k) in styles for k in fillings if k < len(grid.places)):
            break
    for row, values in changes.items():
        rows[row].attrib.pop("spans", None)
        cells = _children(rows[row], "c", values, partial(xl_rowcol_to_cell, row))
        for k, value in values.items():
            cell, dated = cells[k], isinstance(value, datetime.datetime)
            if (row, k) in covered or cell.get("t") == "e" or cell.find("{*}f") is not None:
                continue
            if styles.get(k) and (dated or cell.get("s", "0") == "0"):
                cell.set("s", styles[k])
            if dated:  # without a style, a date's number would mean nothing
                value = (
                    (value - epoch).total_seconds() / 86400 if styles.get(k) else label_of(value)
                )
            _set(cell, value)
    xml = etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True)
    with zipfile.ZipFile(stream, "w") as copy:
        for item in archive.infolist():
            edited = changes and item.filename == member
            copy.writestr(item, xml if edited else archive.read(item))


def _set(cell: Any, value: Any) -> None:
    del cell[:]
    cell.set("t", "inlineStr" if isinstance(value, str) else "nb"[isinstance(value, bool)])
    for tag in ("is", "t") if isinstance(value, str) else ("v",):
        cell = etree.SubElement(cell, etree.QName(cell, tag))
    try:
        cell.text = str(int(value) if isinstance(value, bool) else value)
    except ValueError:
        raise InputError(f"a spreadsheet cannot hold the label {value!r}") from None


def _plain(value: Any) -> Any:
    """A value as one of the types that a cell has. What it would round or cut becomes text."""
    if isinstance(value, np.float32 | Decimal):
        value = float(str(value))
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, datetime.date) and value is not pd.NaT and value.year > 1900:
        return pd.Timestamp(value).tz_localize(None).to_pydatetime(warn=False)
    if isinstance(value, int | float) and abs(value) < (1e15 if isinstance(value, int) else np.inf):
        return value
    if len(text := value if isinstance(value, str) else label_of(value)) > _MOST_LETTERS:
        raise InputError(f"a cell holds {_MOST_LETTERS:,} characters, too few for {text[:20]!r}...")
    return text


def write(frame: pd.DataFrame, header: bool, stream: BinaryIO) -> None:
    if len(frame) > _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        raise InputError("the table is too large for a spreadsheet; write .csv or .parquet")
    buffer = io.BytesIO()
    with Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        day, moment = (book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss"))
        for k, (name, column) in enumerate(frame.items()):
            for row, value in enumerate(map(_plain, [name, *column.array][not header :])):
                if isinstance(value, datetime.datetime):
                    style = day if value.time() == datetime.time() else moment
                    sheet.write_datetime(row, k, value, style)
                elif value != "":  # `write` would take some text for a formula
                    (sheet.write_string if isinstance(value, str) else sheet.write)(row, k, value)
    stream.write(buffer.getvalue())
