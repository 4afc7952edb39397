"""A table as it came, with its own types. Codes are derived from it, and it is never converted."""

import datetime
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from tnexp.data.notation import Hints
from tnexp.errors import InputError, unknown
from tnexp.limits import MAX_COLUMNS


def label_of(value: Any) -> str:
    """A cell as text, without the spaces round it. The number 1.0 is "1", as in a spreadsheet."""
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, str):
        text = unicodedata.normalize("NFC", value.strip())
        return text.replace("\xa0", " ").replace("\u202f", " ")
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


@dataclass(eq=False)
class Cells:
    """One column: its distinct `values`, and each row's place among them, or -1 for a null.

    `dtype` is pandas's type for it. A spreadsheet has none, and in a `text` file all is text.
    """

    codes: np.ndarray
    values: Any
    dtype: Any = None
    text: bool = False

    @classmethod
    def of(cls, name: str, column: pd.Series) -> Cells:
        if isinstance(column.dtype, pd.CategoricalDtype):
            return cls(column.cat.codes.to_numpy(), column.cat.categories, column.dtype)
        try:
            codes, values = pd.factorize(column)
        except TypeError, NotImplementedError:
            raise InputError(f"column {name!r} holds lists or records; leave it out") from None
        return cls(codes, values, column.dtype)

    @cached_property
    def labels(self) -> list[str]:
        """Each value as text. Two may be equal, and "" is an empty cell."""
        if self.text:
            return self.values
        floats = getattr(getattr(self.values, "dtype", None), "kind", "") == "f"
        return list(map(label_of, np.asarray(self.values) if floats else self.values))  # float32

    def by_row(self, each: Any, null: Any) -> np.ndarray:
        """Spread what is known of each value over the rows."""
        each = np.asarray(each, None if len(each) else type(null))
        return np.append(each, np.array(null, each.dtype))[self.codes]

    def totals(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The weight, or the number, of the rows that hold each value."""
        return np.bincount(self.codes.astype(np.intp) + 1, weights, len(self.values) + 1)[1:]

    @property
    def filled(self) -> np.ndarray:
        return self.by_row([label != "" for label in self.labels], False)


# For a column's position: the rows to fill, by position, and what to put there.
Fillings = Mapping[int, tuple[np.ndarray, Any]]


@dataclass(eq=False)
class RawTable:
    """A column is looked at only when it is used, so the others may hold anything.

    keys     the columns' names in their own types
    index    what messages call each row; in a file, the number that a spreadsheet shows
    unnamed  the columns that only hold a Parquet file's index
    rewrite  for a file: writes it again with its gaps filled, and nothing else changed
    added    the names of the last columns, if the file does not have them
    """

    keys: list[Any]
    index: pd.Index
    columns: list[Cells | pd.Series]
    header: bool = True
    hints: Hints = Hints()
    notes: list[str] = field(default_factory=list)
    unnamed: Sequence[int] = ()
    separator: str | None = None
    rewrite: Callable[[Fillings, Sequence[str], BinaryIO], None] | None = None
    added: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_width(len(self.keys))
        self.names = list(map(label_of, self.keys))
        self._places: dict[str, list[int]] = {}
        for k, name in enumerate(self.names):
            self._places.setdefault(name, []).append(k)

    @classmethod
    def of(cls, frame: pd.DataFrame) -> RawTable:
        return cls(list(frame.columns), frame.index, [column for _, column in frame.items()])

    def __len__(self) -> int:
        return len(self.index)

    def places(self, name: str) -> list[int]:
        """Where the columns of this name are; failing that, those that differ from it in case."""
        alike = (k for k, other in enumerate(self.names) if other.casefold() == name.casefold())
        return self._places.get(name) or list(alike)

    def position(self, name: Any) -> int:
        if not (places := self.places(name := label_of(name))):
            raise unknown("column", name, self.names)
        if len(places) > 1:
            raise InputError(f"{len(places)} columns are named {name!r}; give each its own name")
        return places[0]

    def cells(self, k: int) -> Cells:
        column = self.columns[k]
        return column if isinstance(column, Cells) else Cells.of(self.names[k], column)

    def filled_rows(self) -> np.ndarray:
        filled = np.zeros(len(self), bool)
        for column in self.columns:
            if isinstance(column, Cells):
                filled |= column.filled
            else:  # it may hold lists, which have no labels
                known = np.flatnonzero(~filled & column.notna().to_numpy())
                values = column.iloc[known].to_numpy(object)
                filled[known] = [not isinstance(v, str) or v.strip() != "" for v in values]
            if filled.all():
                break
        return filled

    def _empty(self) -> Cells:
        return Cells(np.full(len(self), -1, np.int8), [], text=bool(self.separator))

    def with_empty(self, keys: Sequence[Any]) -> RawTable:
        """With further columns, all of gaps."""
        columns, added = [*self.columns, *(self._empty() for _ in keys)], list(map(label_of, keys))
        return replace(self, keys=[*self.keys, *keys], columns=columns, added=[*self.added, *added])

    def emptied(self, place: int | None) -> RawTable:
        columns = [self._empty() if k == place else each for k, each in enumerate(self.columns)]
        return replace(self, columns=columns)

    def take(self, rows: np.ndarray) -> RawTable:
        """The rows of a mask."""
        if rows.all():
            return self
        columns = [
            replace(column, codes=column.codes[rows]) if isinstance(column, Cells) else column[rows]
            for column in self.columns
        ]
        return replace(self, index=self.index[rows], columns=columns)


def categorical_text(labels: Sequence[str], codes: np.ndarray) -> pd.Categorical:
    """The column whose cells are `labels[codes]`."""
    merged, distinct = pd.factorize(np.array(labels, object))
    small = merged.astype(np.min_scalar_type(-len(labels)))
    return pd.Categorical.from_codes(small[codes], pd.Index(distinct, object), validate=False)


def put(column: pd.Series, rows: np.ndarray, values: Any) -> pd.Series:
    """A copy with `values` at the positions `rows`, in its own type if that can hold them."""
    values, column = pd.Series(values), column.copy()
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.add_categories(
            pd.Index(values.unique()).difference(column.cat.categories)
        )
    try:
        column.iloc[rows] = values.array
    except TypeError, ValueError:
        column = column.astype(object)
        column.iloc[rows] = values.to_numpy(object)
        return column.infer_objects() if len(rows) == len(column) else column
    return column


def require_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"the table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")


def as_frame(table: Any) -> pd.DataFrame:
    """A DataFrame as it is; an array or a list of rows with columns named 0, 1, ..."""
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(table, "toarray"):
        raise InputError("sparse data is not supported; make it dense with .toarray()")
    array = table if isinstance(table, np.ndarray) else np.array(table, object)
    if array.ndim != 2:
        raise InputError(
            f"a table needs rows and columns, but this has {array.ndim} dimensions. "
            "Reshape your data"
        )
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported; give the two parts a column each")
    if not array.shape[1]:
        raise InputError(f"0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")
    if array is not table and pd.api.types.infer_dtype(array.ravel(), skipna=False) == "floating":
        array = array.astype(float, copy=False)
    return pd.DataFrame(array, copy=False)


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(map(repr, names[:most])) + f" and {len(names) - most} more" * bool(
        names[most:]
    )


def several(value: Any) -> Sequence[Any]:
    """What a user gave as None, as one name or label, or as many."""
    return () if value is None else [value] if np.isscalar(value) else list(value)
