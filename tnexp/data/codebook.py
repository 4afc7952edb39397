"""A model's columns, and what it takes to read a table the same way again."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tnexp.data.cells import Cells, RawTable, label_of
from tnexp.data.column import DATE, UNSEEN, Column, numbers_in
from tnexp.data.notation import Hints, naming
from tnexp.data.rows import MISSING
from tnexp.data.storage import own_numbers
from tnexp.errors import InputError, unknown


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
    """A model's column in a table: where, its cells, each value's code, and its notation there."""

    position: int
    cells: Cells
    found: np.ndarray
    column: Column

    @property
    def codes(self) -> np.ndarray:
        labels = self.column.labels
        return self.cells.by_row(self.found, labels.index("") if "" in labels else MISSING)


@dataclass(frozen=True)
class Codebook:
    """`columns` are in the table's own order.

    weight, counts  the names of those columns, if the table had them
    header          False if the table's columns had no names
    inputs          the names of all the table's columns, if they were not just these
    """

    columns: tuple[Column, ...]
    marks: Marks = Marks()
    weight: str | None = None
    counts: str | None = None
    header: bool = True
    inputs: Sequence[str] = ()

    @classmethod
    def numbered(cls, sizes: Sequence[int]) -> "Codebook":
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
    def from_meta(cls, meta: Mapping[str, Any]) -> tuple["Codebook", list[int]]:
        """The inverse of `to_meta`: the codebook, and the order in which it was listed."""
        names, labels = meta["columns"], dict(zip(meta["columns"], meta["categories"], strict=True))
        places = {name: k for k, name in enumerate(dict.fromkeys(meta.get("table_order", names)))}
        if sorted(places) != sorted(names):
            raise ValueError("its column names are inconsistent")
        columns = tuple(Column.from_meta(name, labels[name], meta) for name in places)
        numbers, header = meta.get("missing_numbers", ()), not meta.get("no_header")
        marks = Marks(meta.get("missing", ()), numbers, meta.get("merge_case", False))
        reading = meta.get("weight"), meta.get("counts"), header, meta.get("inputs", ())
        return cls(columns, marks, *reading), [places[name] for name in names]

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

    def _lookup(self, column: Column, cells: Cells, hints: Hints) -> tuple[np.ndarray, Column]:
        with naming(column.name):
            found, written = column.lookup(cells, hints, self.marks.merge_case)
        return np.where(self.marks.within(cells), MISSING, found).astype(np.int16), written

    def match(self, table: RawTable, unseen_as_missing: bool) -> Iterator[Matched]:
        """Find each column in a table, by name."""
        ours = set(self.names)
        for column in self.columns:
            # A name that differs in case will do, unless it is another of the model's.
            alike = {table.names[k] for k in table.places(column.name)}
            names = [name for name in alike if name == column.name or name not in ours]
            if len(names) != 1:
                raise InputError(f"the table lacks the model's column {column.name!r}")
            cells = table.cells(k := table.position(names[0]))
            matched = Matched(k, cells, *self._lookup(column, cells, table.hints))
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

    def conditions(self, given: Mapping[Any, Any]) -> dict[int, tuple[int, float]]:
        """For each column that is `given`, the code of its value, and its number or NaN."""
        found: dict[int, tuple[int, float]] = {}
        for name, value in given.items():
            column = self.columns[k := self.position(name)]
            cells = Cells.of(column.name, pd.Series([value]))
            try:
                code = Matched(k, cells, *self._lookup(column, cells, Hints())).codes[0]
            except InputError:
                raise InputError(
                    f"{value!r} can be read in two ways; write it as the table's column "
                    f"{column.name!r} did, or as 1234.5 or 2020-12-31"
                ) from None
            if code < 0:
                raise unknown(f"value of column {column.name!r}:", label_of(value), column.labels)
            dated, known = column.kind == DATE, column.notation
            (number,) = numbers_in(cells, dated, Hints(), known)[1] if column.bins else [np.nan]
            if found.setdefault(k, (code, number))[0] != code:
                raise InputError(f"two values are given for column {column.name!r}")
        return found
