"""One column of a model: the way from its cells to integer codes, and back."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from tnexp.data.bins import Bins
from tnexp.data.cells import Cells, categorical_text
from tnexp.data.notation import Hints, Notation, read_dates, read_numbers
from tnexp.data.rows import MISSING
from tnexp.data.storage import PLAIN_NUMBERS, TEMPORAL, Storage, own_numbers

KINDS = LABEL, ORDINAL, NUMBER, DATE = "label", "ordinal", "number", "date"
UNSEEN = -2
# These often mean "missing". Among numbers or dates they do; elsewhere they are labels.
SUSPECT = frozenset({"?", ".", "na", "n/a", "nan", "null", "#n/a", "#div/0!", "#value!", "#num!"})
_RELEASED_TYPES = {"int64": "integer", "float64": "floating", "bool": "boolean"}


def numbers_in(
    cells: Cells, dates: bool, hints: Hints, known: Notation | None = None
) -> tuple[Notation, np.ndarray]:
    """The column's notation, and each of its values as a number or a date, or else NaN."""
    if (numbers := own_numbers(cells, dates)) is None:
        if dates or cells.text:
            return (read_dates if dates else read_numbers)(cells.labels, hints, known)
        # Among text, a cell that holds a number is never in doubt.
        own = np.array([isinstance(value, float | Decimal) for value in cells.values], bool)
        labels = np.array(cells.labels, object)
        notation, numbers = read_numbers(np.where(own, "", labels).tolist(), hints, known)
        plain, numbers[own] = read_numbers(labels[own].tolist(), Hints("."))
        return plain if 2 * own.sum() > np.isfinite(numbers).sum() else notation, numbers
    if dates:
        return Notation(date="%Y-%m-%d" + " %H:%M:%S" * bool((numbers % 86400).any())), numbers
    floats = cells.values.dtype.kind == "f"
    return Notation(decimal="." * floats, places=int(floats)), numbers


@dataclass(frozen=True)
class Column:
    """`labels` are in code order. A number or a date has its `bins` first, then any other labels.

    In a checkbox, the label "" stands for an empty cell. `key` is the name, if that was not text.
    """

    name: str
    labels: tuple[str, ...]
    kind: str = LABEL
    bins: Bins | None = None
    notation: Notation = Notation()
    storage: Storage = Storage()
    key: Any = None

    def to_meta(self) -> dict[str, Any]:
        """All but the name, the labels and the edges, where it is not the default."""
        meta: dict[str, Any] = {"kind": self.kind} if self.kind != LABEL else {}
        if self.bins:
            meta["bins"] = {k: value for k, value in vars(self.bins).items() if k != "edges"}
        if self.notation != Notation():
            meta["notation"] = asdict(self.notation)
        if self.storage != Storage():
            meta["storage"] = self.storage._asdict()
        return meta | ({} if self.key is None else {"key": self.key})

    @classmethod
    def from_meta(cls, name: str, labels: Any, file: Mapping[str, Any]) -> Column:
        """From a model file's `meta`. Before kinds, it had only edges and three `dtypes`."""
        meta, edges = file.get("types", {}).get(name, {}), file.get("bins", {}).get(name)
        notation, storage = Notation(**meta.get("notation", {})), Storage(**meta.get("storage", {}))
        kind, key = meta.get("kind", LABEL), meta.get("key")
        column = cls(name, tuple(map(str, labels)), kind, None, notation, storage, key)
        if dtype := file.get("dtypes", {}).get(name):
            column = replace(column, storage=Storage(_RELEASED_TYPES[dtype], dtype))
        if not edges:
            return column
        if "bins" not in meta:
            bins = Bins.between(edges)
            storage = Storage("integer" if bins.decimals == 0 else "floating")
            column = replace(column, kind=NUMBER, notation=Notation(decimal="."), storage=storage)
        else:
            bins = Bins(edges, **meta["bins"])
        if len(labels) < len(bins):
            raise ValueError(f"column {name!r} has more bins than labels")
        return replace(column, bins=bins)

    @property
    def runs(self) -> np.ndarray | None:
        """If it is ordered, an id for each label. Those with one id may lend each other counts."""
        if self.bins is None:
            return np.zeros(len(self.labels), int) if self.kind == ORDINAL else None
        return np.maximum(0, 1 + np.arange(len(self.labels)) - len(self.bins))

    @property
    def title(self) -> Any:
        """Its name, in the type that the table gave it."""
        return self.name if self.key is None else self.key

    @property
    def _own_numbers(self) -> np.ndarray:
        return read_numbers(self.labels, Hints(self.notation.decimal or None), self.notation)[1]

    @property
    def is_numeric(self) -> bool:
        """Whether it holds numbers or dates, binned or not."""
        return bool(self.bins or (self.kind == ORDINAL and np.isfinite(self._own_numbers).any()))

    @property
    def scale(self) -> np.ndarray:
        """Each label's number, or among ordered words its place. NaN unless it is an ordinal."""
        if self.kind != ORDINAL:
            return np.full(len(self.labels), np.nan)
        return self._own_numbers if self.is_numeric else np.arange(len(self.labels), dtype=float)

    def lookup(
        self, cells: Cells, hints: Hints, merge_case: bool
    ) -> tuple[np.ndarray, np.ndarray, Column]:
        """Each value's code (or MISSING, or UNSEEN), and if it lies in a bin its number.

        Also this column, as these cells write it.
        """
        found, column = np.full(len(cells.values), UNSEEN, np.int16), self
        numbers = np.full(len(found), np.nan)
        if self.bins:
            notation, numbers = numbers_in(cells, self.kind == DATE, hints, self.notation)
            if (known := np.isfinite(numbers)).any():
                found[known] = np.searchsorted(self.bins.edges, numbers[known])
                decimal = notation.decimal or self.notation.decimal
                decimal = "" if decimal == notation.group else decimal
                column = replace(self, notation=replace(notation, decimal=decimal))
            if known.all():
                return found, numbers, column
        # pandas writes 1 as 1.0 in a column with gaps, so each spelling finds the other.
        fold, labels = str.casefold if merge_case else str, cells.labels
        codes = {label.removesuffix(".0"): k for k, label in enumerate(self.labels)}
        codes = {"": MISSING} | codes | {fold(label): k for k, label in enumerate(self.labels)}
        for k in np.flatnonzero(found == UNSEEN).tolist():
            other = MISSING if self.kind != LABEL and labels[k].casefold() in SUSPECT else UNSEEN
            whole = labels[k].removesuffix(".0") or labels[k]
            found[k] = codes.get(fold(labels[k]), codes.get(whole, other))
        if self.kind == ORDINAL and (found == UNSEEN).any():
            by_value = {x: k for k, x in enumerate(self._own_numbers.tolist()) if abs(x) < 1e15}
            theirs = numbers_in(cells, False, hints, self.notation)[1].tolist()
            found = np.where(found == UNSEEN, [by_value.get(x, UNSEEN) for x in theirs], found)
        return found, numbers, column

    def decode(self, codes: np.ndarray, numbers: np.ndarray | None, text: bool) -> Any:
        """An array of the column's type, or of categorical `text`.

        `numbers` has a value for each code that is a bin. Without them, a bin is its name.
        """
        labels, storage = list(self.labels), self.storage
        if self.bins and numbers is None:
            storage = Storage()
        elif self.bins and numbers is not None:
            inside = codes < len(self.bins)
            native = storage.holds in (TEMPORAL if self.kind == DATE else PLAIN_NUMBERS)
            if native and inside.all() and not text:
                return storage.numbers(numbers)
            distinct, picks = np.unique(numbers[inside], return_inverse=True)
            codes = codes.astype(np.intp) - len(self.bins) + len(distinct)
            codes[inside], beside = picks, labels[len(self.bins) :]
            if native and not text:
                values = [*storage.numbers(distinct), *storage._replace(dtype=None).values(beside)]
                return storage.cast(pd.Series(values, dtype=object)).take(codes)
            labels = self.notation.write(distinct, self.bins.decimals) + beside
        if text:
            return categorical_text(labels, codes)
        return storage.values(labels).take(codes)
