"""A model's columns, and what it takes to read a table the same way again."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tnexp.data.cells import Cells, RawTable, label_of
from tnexp.data.column import UNSEEN, Column
from tnexp.data.notation import Hints, naming
from tnexp.data.rows import MISSING
from tnexp.data.storage import own_numbers
from tnexp.errors import InputError, unknown

ID_NAME = re.compile(r"(^|[^A-Za-z])(?i:id|uuid|index)$|[a-z](ID|Id)$|^column 1$|^Unnamed: 0$")


class Marks(NamedTuple):
    """The labels that mean a missing cell, and the numbers that do however they are written."""

    labels: Sequence[str] = ()
    numbers: Sequence[float] = ()
    merge_case: bool = False

    def within(self, cells: Cells) -> np.ndarray:
        """Which of a column's values are marks."""
        if not self.labels:
            return np.zeros(len(cells.values), bool)
        if self.numbers and (numbers := own_numbers(cells, False)) is not None:
            return np.isin(numbers, self.numbers)
        fold = str.casefold if self.merge_case else str
        texts = set(map(fold, self.labels))
        marked = (fold(label) in texts or value_of(label) in self.numbers for label in cells.labels)
        return np.fromiter(marked, bool, len(cells.values))


def value_of(label: str) -> float | None:
    """The number that a mark spells. One with a leading zero is a code, and only matches itself."""
    try:
        return None if re.match(r"0\d", label) else float(label.replace(",", "."))
    except ValueError:
        return None


class Matched(NamedTuple):
    """A model's column in a table: where, its cells, and its notation there.

    For each of the cells' values, `found` has its code, and `exact` its number if it lies in a bin.
    """

    position: int
    cells: Cells
    found: np.ndarray
    exact: np.ndarray
    column: Column

    @property
    def codes(self) -> np.ndarray:
        labels = self.column.labels
        return self.cells.by_row(self.found, labels.index("") if "" in labels else MISSING)

    @property
    def numbers(self) -> np.ndarray:
        return self.cells.by_row(self.exact, np.nan)


@dataclass(frozen=True)
class Codebook:
    """`columns` are in the table's own order.

    weight, counts  the names of those columns, if the table had them
    header          False if the table's columns had no names
    inputs          the names of all the table's columns, if they were not just these
    ids             those that were left out because they name the rows
    """

    columns: tuple[Column, ...]
    marks: Marks = Marks()
    weight: str | None = None
    counts: str | None = None
    header: bool = True
    inputs: Sequence[str] = ()
    ids: Sequence[str] = ()

    @classmethod
    def numbered(cls, sizes: Sequence[int]) -> Codebook:
        """Columns and labels named 0, 1, ..., as for the axes of a tensor."""
        return cls(tuple(Column(str(k), tuple(map(str, range(n)))) for k, n in enumerate(sizes)))

    def to_meta(self, listed: Sequence[int] | None = None) -> dict[str, Any]:
        """The keys of a model file's `meta`, with the columns in the `listed` order."""
        columns = self.columns if listed is None else [self.columns[k] for k in listed]
        optional = {
            "types": {column.name: meta for column in columns if (meta := column.to_meta())},
            "missing_numbers": self.marks.numbers,
            "counts": self.counts,
            "no_header": not self.header,
            "inputs": self.inputs,
            "ids": self.ids,
        }
        return {
            "columns": [column.name for column in columns],
            "categories": [column.labels for column in columns],
            "table_order": self.names,
            "bins": {column.name: column.bins.edges for column in columns if column.bins},
            "missing": self.marks.labels,
            "merge_case": self.marks.merge_case,
            "weight": self.weight,
        } | {key: value for key, value in optional.items() if value}

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> tuple[Codebook, list[int]]:
        """The inverse of `to_meta`: the codebook, and the order in which it was listed."""
        names, labels = meta["columns"], dict(zip(meta["columns"], meta["categories"], strict=True))
        places = {name: k for k, name in enumerate(dict.fromkeys(meta.get("table_order", names)))}
        if sorted(places) != sorted(names):
            raise ValueError("its column names are inconsistent")
        columns = tuple(Column.from_meta(name, labels[name], meta) for name in places)
        numbers, header = meta.get("missing_numbers", ()), not meta.get("no_header")
        marks = Marks(meta.get("missing", ()), numbers, meta.get("merge_case", False))
        reading = meta.get("weight"), meta.get("counts"), header, meta.get("inputs", ())
        return cls(columns, marks, *reading, meta.get("ids", ())), [places[name] for name in names]

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(column.labels) for column in self.columns)

    def position(self, name: Any) -> int:
        """Of the column of that name, or the only one that differs from it just in letter case."""
        name = label_of(name)
        alike = [k for k, other in enumerate(self.names) if other.casefold() == name.casefold()]
        if name not in self.names and len(alike) != 1:
            raise unknown("column", name, self.names)
        return self.names.index(name) if name in self.names else alike[0]

    def matched(self, column: Column, position: int, cells: Cells, hints: Hints) -> Matched:
        with naming(column.name):
            found, numbers, written = column.lookup(cells, hints, self.marks.merge_case)
        marked = self.marks.within(cells)
        found = np.where(marked, MISSING, found).astype(np.int16)
        return Matched(position, cells, found, np.where(marked, np.nan, numbers), written)

    def _place(self, column: Column, table: RawTable) -> int | None:
        """A name that differs in case will do, unless it is another of the model's."""
        alike = {table.names[k] for k in table.places(column.name)}
        names = [name for name in alike if name == column.name or name not in self.names]
        return table.position(names[0]) if len(names) == 1 else None

    def filled_out(self, table: RawTable, ignored: int | None = None) -> RawTable:
        """With an empty column for each that the table lacks, and in place of the `ignored` one.

        That is refused where a column may only have another name, or none.
        """
        places = [self._place(column, table) for column in self.columns]
        lacking = [c for c, place in zip(self.columns, places, strict=True) if place is None]
        strangers = {name.casefold(): name for name in set(table.names) - {*self.inputs}}
        for place in set(places) - {None}:
            strangers.pop(table.names[place or 0].casefold(), None)
        for column in lacking:
            lacks = f"the table lacks the model's column {column.name!r}"
            if len(lacking) == len(places) or not (self.header and table.header):
                raise InputError(lacks)
            asked = ignored is not None and column is self.columns[ignored]
            for name in (
                [] if asked else get_close_matches(column.name.casefold(), strangers, 1, 0.7)
            ):
                raise InputError(f"{lacks}; if {strangers[name]!r} is not that, add it empty")
        table = table.with_empty([column.title for column in lacking])
        return (
            table if ignored is None else table.emptied(self._place(self.columns[ignored], table))
        )

    def id_places(self, table: RawTable) -> list[int]:
        """Where the table has columns that name its rows."""
        others = set(table.names) - set(self.names)
        ids = {name for name in others if name in self.ids or ID_NAME.search(name)}
        return [k for k, name in enumerate(table.names) if name in ids]

    def match(
        self, table: RawTable, unseen_as_missing: bool, only: Sequence[int] | None = None
    ) -> Iterator[Matched]:
        """Find each column in a table by name, or `only` some."""
        for column in self.columns if only is None else (self.columns[k] for k in only):
            if (k := self._place(column, table)) is None:
                raise InputError(f"the table lacks the model's column {column.name!r}")
            matched = self.matched(column, k, cells := table.cells(k), table.hints)
            if not unseen_as_missing and UNSEEN in matched.found and UNSEEN in matched.codes:
                row, kind = np.argmax(matched.codes == UNSEEN), f" a {column.kind}, nor"
                label, kind = cells.labels[cells.codes[row]], kind if column.bins else ""
                raise InputError(
                    f"column {table.names[k]!r}, row {table.index[row]}: {label!r} is not{kind} a "
                    "label that the model has seen; --unseen missing (in Python, "
                    "unseen='missing') treats such cells as empty"
                )
            yield matched

    def encode(self, table: RawTable, unseen_as_missing: bool = False) -> np.ndarray:
        """Codes (row, column)."""
        dtype = np.int8 if max(self.sizes) <= np.iinfo(np.int8).max else np.int16
        codes = np.empty((len(table), len(self.columns)), dtype, order="F")
        for k, matched in enumerate(self.match(table, unseen_as_missing)):
            codes[:, k] = np.maximum(matched.codes, MISSING)
        return codes
