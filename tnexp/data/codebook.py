"""A table's labels, and the way from its cells to integer codes and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tnexp.data.numbers import number_of
from tnexp.data.rows import MISSING
from tnexp.data.text import label_of
from tnexp.errors import InputError, unknown

_UNSEEN = -2


@dataclass(frozen=True)
class Column:
    """A column's labels in code order.

    With `edges`, the first labels are bins: bin k holds the numbers above edge k - 1, up to edge k.
    `dtype` is the type in which a DataFrame held the labels, if not as text.
    """

    name: str
    labels: tuple[str, ...]
    edges: tuple[float, ...] = ()
    dtype: str | None = None

    @cached_property
    def values(self) -> pd.Index:
        """The labels in the type that they came in."""
        labels = pd.Index(self.labels)
        if self.dtype is None:
            return labels
        return pd.Index(labels == "True") if self.dtype == "bool" else labels.astype(self.dtype)


@dataclass(frozen=True)
class Codebook:
    """What it takes to read a table the same way again. `columns` are in the table's own order."""

    columns: tuple[Column, ...]
    missing: tuple[str, ...] = ()
    merge_case: bool = False
    weight: str | None = None

    @classmethod
    def numbered(cls, sizes: Sequence[int]) -> "Codebook":
        """Columns and labels named 0, 1, ..., as for the axes of a tensor."""
        columns = [Column(str(k), tuple(map(str, range(size)))) for k, size in enumerate(sizes)]
        return cls(tuple(columns))

    def to_meta(self, listed: Sequence[int] | None = None) -> dict[str, Any]:
        """The keys of a model file's `meta`, with the columns in the `listed` order."""
        columns = self.columns if listed is None else [self.columns[k] for k in listed]
        return {
            "columns": [column.name for column in columns],
            "categories": [column.labels for column in columns],
            "table_order": self.names,
            "bins": {column.name: column.edges for column in columns if column.edges},
            "dtypes": {column.name: column.dtype for column in columns if column.dtype},
            "missing": self.missing,
            "merge_case": self.merge_case,
            "weight": self.weight,
        }

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> tuple["Codebook", list[int]]:
        """The inverse of `to_meta`: the codebook, and the order in which it was listed."""
        bins, dtypes, names = meta.get("bins", {}), meta.get("dtypes", {}), meta["columns"]
        places = {name: k for k, name in enumerate(dict.fromkeys(meta.get("table_order", names)))}
        if sorted(places) != sorted(names):
            raise ValueError("its column names are inconsistent")
        labels = dict(zip(names, meta["categories"], strict=True))
        columns = tuple(
            Column(name, tuple(map(str, labels[name])), tuple(bins.get(name, ())), dtypes.get(name))
            for name in places
        )
        reading = tuple(meta.get("missing", ())), meta.get("merge_case", False), meta.get("weight")
        return cls(columns, *reading), [places[name] for name in names]

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(column.labels) for column in self.columns)

    def position(self, name: Any) -> int:
        return self.names.index(find_column(label_of(name), self.names))

    def _lookup(self, column: Column, labels: Sequence[str]) -> np.ndarray:
        """The code of each label: MISSING, or _UNSEEN where the column has none for it."""
        fold = str.casefold if self.merge_case else str
        # pandas writes 1 as 1.0 in a column with gaps, so each spelling finds the other.
        codes = {label.removesuffix(".0"): k for k, label in enumerate(column.labels)}
        codes |= {fold(label): k for k, label in enumerate(column.labels)}
        codes |= dict.fromkeys(map(fold, ("", *self.missing)), MISSING)
        found = np.array(
            [
                codes.get(fold(label), codes.get(label.removesuffix(".0") or label, _UNSEEN))
                for label in labels
            ],
            np.int16,
        )
        if column.edges:
            numbers = np.array([number_of(label) for label in labels])
            binned = (found == _UNSEEN) & ~np.isnan(numbers)
            found[binned] = np.searchsorted(column.edges, numbers[binned])
        return found

    def encode(self, frame: pd.DataFrame, unseen_as_missing: bool = False) -> np.ndarray:
        """Codes (row, column) for a table of text, whose columns are matched by name."""
        narrow = max(self.sizes) <= np.iinfo(np.int8).max
        codes = np.empty(
            (len(frame), len(self.columns)), np.int8 if narrow else np.int16, order="F"
        )
        for k, (column, name) in enumerate(zip(self.columns, self.match(frame), strict=True)):
            cells = frame[name].cat
            found = self._lookup(column, list(cells.categories))[cells.codes.to_numpy()]
            if not unseen_as_missing and (found == _UNSEEN).any():
                row = int(np.argmax(found == _UNSEEN))
                raise InputError(
                    f"column {name!r}, row {frame.index[row]}: the model has never seen the label "
                    f"{frame[name].iloc[row]!r}; --unseen missing (in Python, unseen='missing') "
                    "treats such cells as empty"
                )
            codes[:, k] = np.maximum(found, MISSING)
        return codes

    def is_missing(self, cells: pd.Series) -> np.ndarray:
        """Which cells of a column of text are empty, or marked as missing."""
        codes = self._lookup(Column("", ()), list(cells.cat.categories))
        return (codes == MISSING)[cells.cat.codes.to_numpy()]

    def match(self, frame: pd.DataFrame) -> list[str]:
        """The frame's name for each column."""
        present = set(frame.columns)
        others = sorted(present - set(self.names))
        names = []
        for name in self.names:
            try:
                names.append(name if name in present else find_column(name, others))
            except InputError:
                raise InputError(f"the table lacks the model's column {name!r}") from None
        return names

    def evidence(self, given: Mapping[Any, Any]) -> list[np.ndarray]:
        """For each column, a mask of the labels that `given` allows."""
        masks = [np.ones(size, bool) for size in self.sizes]
        for name, value in given.items():
            column = self.columns[k := self.position(name)]
            (code,) = self._lookup(column, [label_of(value)])
            if code < 0:
                raise unknown(f"label of column {column.name!r}:", label_of(value), column.labels)
            masks[k] &= np.arange(len(column.labels)) == code
            if not masks[k].any():
                raise InputError(f"two values are given for column {column.name!r}")
        return masks


def find_column(name: str, names: Sequence[str]) -> str:
    """`name` itself, or the only one of `names` that differs from it just in letter case."""
    if name in names:
        return name
    alike = [other for other in names if other.casefold() == name.casefold()]
    if len(alike) != 1:
        raise unknown("column", name, names)
    return alike[0]
