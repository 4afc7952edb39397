"""Tables of text. Whatever a cell's type was, here it is a label, and "" is an empty cell."""

import datetime
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from tnexp.errors import InputError
from tnexp.limits import MAX_COLUMNS


def label_of(value: Any) -> str:
    """A cell as text, without the spaces round it. The number 1.0 is "1", as in a spreadsheet."""
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, str):
        return (
            unicodedata.normalize("NFC", value.strip()).replace("\xa0", " ").replace("\u202f", " ")
        )
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def text_column(codes: np.ndarray, values: Iterable[Any]) -> pd.Categorical:
    """The column whose cells are `values[codes]`; code -1 is an empty cell."""
    merged, labels = pd.factorize(np.array([*map(label_of, values), ""], object))
    small = merged.astype(np.min_scalar_type(-len(labels)))
    return pd.Categorical.from_codes(small[codes], pd.Index(labels, object), validate=False)


def as_frame(table: Any) -> pd.DataFrame:
    """A DataFrame as it is; an array or a list of rows with columns named 0, 1, ..."""
    if isinstance(table, pd.DataFrame):
        return table
    array = table if isinstance(table, np.ndarray) else np.array(table, object)
    if array.ndim != 2:
        raise InputError(f"a table needs rows and columns, but this has {array.ndim} dimensions")
    return pd.DataFrame(array, copy=False)


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with text for its column names and categorical text in its cells."""
    names = check_names([label_of(name) for name in frame.columns])
    columns = {}
    for name, (_, column) in zip(names, frame.items(), strict=True):
        if isinstance(column.dtype, pd.CategoricalDtype):
            columns[name] = text_column(column.cat.codes.to_numpy(), column.cat.categories)
            continue
        try:
            codes, values = pd.factorize(column)
        except (TypeError, NotImplementedError):
            raise InputError(f"column {name!r} holds lists or records, not labels") from None
        columns[name] = text_column(
            codes, np.asarray(values) if values.dtype.kind == "f" else values
        )
    return pd.DataFrame(columns, index=frame.index, copy=False)


def check_names(names: list[str]) -> list[str]:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"the table has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}; give each its own name")
    return names
