"""The types in which a column came, and the way back into them."""

import datetime
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tnexp.data.cells import Cells
from tnexp.data.notation import moments, seconds_of

# From a label to a value, by pandas's name for what a column holds.
_VALUES: dict[str, Callable[[str], Any]] = {
    "integer": lambda label: int(Decimal(label)),
    "floating": float,
    "decimal": Decimal,
    "boolean": lambda label: label.casefold() == "true",
    "date": datetime.date.fromisoformat,
    "datetime": pd.Timestamp,
    "time": datetime.time.fromisoformat,
    "timedelta": pd.Timedelta,
}
_ALIASES = {"mixed-integer-float": "floating", "datetime64": "datetime", "timedelta64": "timedelta"}
PLAIN_NUMBERS, TEMPORAL = ("integer", "floating"), ("date", "datetime")
_PLAIN = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")


class Storage(NamedTuple):
    """What the cells hold, and pandas's type for the column, if it had one."""

    holds: str = "string"
    dtype: str | None = None

    @classmethod
    def of(cls, cells: Cells, present: np.ndarray) -> Storage:
        """Judged by the `present` values. Text holds what pandas would read it as."""
        dtype = None if cells.dtype is None else str(cells.dtype)
        if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered:
            dtype = "ordered category"
        if cells.text:
            return cls(
                _spelt([label for label, kept in zip(cells.labels, present, strict=True) if kept])
            )
        values = pd.Index(cells.values, object if dtype is None else None)[present]
        if values.dtype == object:  # a few notes among numbers or dates do not make them text
            others = values[[not isinstance(value, str) for value in values]]
            values = others if 2 * len(others) > len(values) else values
        holds = pd.api.types.infer_dtype(values)
        holds = _ALIASES.get(holds, holds)
        if holds == "date" and any(isinstance(value, datetime.datetime) for value in values):
            holds = "datetime"
        if holds == "floating" and dtype is None and all(value % 1 == 0 for value in values):
            holds = "integer"  # a spreadsheet has only one kind of number
        return cls(holds if holds in _VALUES else "string", dtype)

    def values(self, labels: Sequence[str]) -> Any:
        """The labels as an array of the column's type, as far as they allow. "" is a null."""
        values = []
        for label in labels:
            try:
                values.append(_VALUES.get(self.holds, str)(label) if label else None)
            except ValueError, ArithmeticError:
                values.append(label)
        if self.dtype and self.dtype.endswith("category"):
            known = pd.Index([value for value in values if value is not None])
            return pd.Categorical(values, known, ordered=self.dtype != "category")
        return self.cast(pd.Series(values, dtype=object))

    def numbers(self, numbers: np.ndarray) -> Any:
        """The same for the numbers of a column that holds numbers or dates, but not decimals."""
        if self.holds not in TEMPORAL:
            whole = self.holds == "integer"
            return self.cast(pd.Series(np.rint(numbers).astype(np.int64) if whole else numbers))
        dates = pd.Series(moments(numbers))
        if zone := getattr(self._pandas_type(), "tz", None):
            dates = dates.dt.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        return self.cast(dates.dt.date if self.holds == "date" else dates)

    def _pandas_type(self) -> Any:
        try:
            return self.dtype and pd.api.types.pandas_dtype(self.dtype)
        except TypeError, NotImplementedError:  # pandas cannot read every name that it writes
            return None

    def cast(self, values: pd.Series) -> Any:
        dtype = self._pandas_type()
        if dtype and not isinstance(dtype, pd.CategoricalDtype):
            try:
                if (typed := values.astype(dtype)).isna().equals(values.isna()):
                    return typed.array
            except TypeError, ValueError, OverflowError:  # a note among the numbers
                pass
        # Beside a null, pandas would round whole numbers to floats.
        return (
            values if self.holds == "integer" and values.hasnans else values.infer_objects()
        ).array


def _spelt(labels: Sequence[str]) -> str:
    """What these labels hold, if nothing is lost by taking them for that."""
    if labels and set(labels) <= {"True", "False", "TRUE", "FALSE", "true", "false"}:
        return "boolean"
    if not labels or not all(_PLAIN.fullmatch(label) for label in labels):
        return "string"
    if all(label.lstrip("-").isdecimal() for label in labels):
        return "integer" if max(abs(int(label)) for label in labels) < 2**63 else "string"
    return "floating"


def own_numbers(cells: Cells, dates: bool) -> np.ndarray | None:
    """Each value as a number, without going through text, if the column's type allows that."""
    kind = getattr(getattr(cells.values, "dtype", None), "kind", "O")
    if dates:
        return seconds_of(pd.DatetimeIndex(cells.values)) if kind == "M" else None
    if kind not in "iuf":
        return None
    values = np.asarray(cells.values)
    # A float32 means its shortest text: 0.1, and not 0.100000001.
    numbers = (values.astype(str) if kind == "f" and values.itemsize < 8 else values).astype(float)
    return np.where(np.isfinite(numbers), numbers, np.nan)
