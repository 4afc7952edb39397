"""Sequences as they came, and the one alphabet that turns them into codes and back."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tnexp.data.cells import label_of, listed
from tnexp.data.ragged import Sequences
from tnexp.data.rows import MISSING
from tnexp.errors import InputError
from tnexp.limits import MAX_LABELS

TEXT, FASTA, TABLE = "text", "FASTA", "table"


def symbol_of(value: Any) -> str:
    """A single character stays as it is, even a space."""
    return str(value) if isinstance(value, str) and len(value) == 1 else label_of(value)


@dataclass(eq=False)
class RawSequences:
    """The distinct `values`, and each symbol's place among them, or -1 for a null.

    index      what messages call each sequence; in a file, its line or row
    separator  of a text's symbols; "" for characters
    ids        columns that name the sequences
    marks      what stands for a gap in this kind of file
    rewrite    for a file: writes it again, with the symbols at some places replaced
    """

    codes: np.ndarray
    values: Sequence[Any]
    lengths: np.ndarray
    index: Any
    form: str = TABLE
    separator: str | None = None
    ids: dict[str, Sequence[str]] = field(default_factory=dict)
    marks: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    rewrite: Callable[[np.ndarray, np.ndarray, Path | None], None] | None = None

    @classmethod
    def of(cls, sequences: Any) -> Self:
        """Strings or lists of labels. The rows of a table may end early, with empty cells."""
        if isinstance(sequences, pd.DataFrame) or getattr(sequences, "ndim", 0) == 2:
            index = getattr(sequences, "index", range(len(sequences)))
            cells = np.asarray(sequences, object if isinstance(sequences, pd.DataFrame) else None)
            codes, values = _factorised(cells.ravel())
            return cls.of_grid(codes.reshape(cells.shape), values, index)
        if isinstance(sequences, str | bytes) or not np.iterable(sequences):
            raise InputError("give a list of sequences; put a single one in a list of its own")
        each = list(sequences)
        if odd := [k for k, one in enumerate(each) if not hasattr(one, "__len__")]:
            raise InputError(f"sequence {odd[0]} is {each[odd[0]]!r}, not a string or a list")
        lengths, index = np.array(list(map(len, each)), int), range(len(each))
        if all(isinstance(one, str) for one in each):
            codes, points = pd.factorize(np.frombuffer("".join(each).encode("utf-32-le"), "<u4"))
            return cls(codes, list(map(chr, points)), lengths, index, TEXT, "")
        if len({getattr(one, "dtype", object) for one in each}) == 1 and hasattr(each[0], "dtype"):
            return cls(*_factorised(np.concatenate(each)), lengths, index)
        flat = np.fromiter((value for one in each for value in one), object, lengths.sum())
        return cls(*_factorised(flat), lengths, index)

    @classmethod
    def of_grid(cls, codes: np.ndarray, values: Sequence[Any], index: Sequence[Any]) -> Self:
        """From (row, position). A row ends with its last cell that is not empty."""
        filled = np.array([*(symbol_of(value) != "" for value in values), False])[codes]
        inside = np.logical_or.accumulate(filled[:, ::-1], axis=1)[:, ::-1]
        return cls(codes[inside], values, inside.sum(axis=1), index)

    def name_of(self, row: int) -> str:
        unit = "sequence" if not self.rewrite else "row" if self.form == TABLE else "line"
        return f"{unit} {self.index[row]}"


def _factorised(flat: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    try:
        codes, values = pd.factorize(flat.reshape(len(flat)))
    except TypeError, ValueError:
        raise InputError("a symbol must be a label, not a list or a record") from None
    return codes, list(values)


@dataclass(frozen=True)
class Alphabet:
    """The symbols in their own types, what means a gap, and the form in which they came."""

    values: Sequence[Any]
    marks: Sequence[str] = ()
    form: str = TABLE
    separator: str | None = None
    merge_case: bool = False

    @classmethod
    def of(cls, raw: RawSequences, missing: Sequence[Any] = (), merge_case: bool = False) -> Self:
        """With `merge_case`, a symbol's commonest spelling stands for all."""
        marks = [*dict.fromkeys([*raw.marks, *map(symbol_of, missing)])]
        counts = np.bincount(raw.codes + 1)[1:]
        used = (raw.values[k] for k in np.argsort(counts, kind="stable").tolist() if counts[k])
        found = {label: v for v in used if (label := symbol_of(v)) and label not in marks}
        if merge_case:
            found = {label: found[label] for label in {x.casefold(): x for x in found}.values()}
        if not found:
            raise InputError("the sequences hold no symbol")
        if len(found) > MAX_LABELS:
            raise InputError(
                f"the sequences have {len(found):,} different symbols, and the limit is "
                f"{MAX_LABELS:,}; put rare ones together, or numbers into bins"
            )
        values = [_plain(found[label], label) for label in sorted(found, key=_order)]
        return cls(values, marks, raw.form, raw.separator, merge_case)

    @cached_property
    def labels(self) -> list[str]:
        return list(map(symbol_of, self.values))

    def encode(self, raw: RawSequences, lenient: bool = False) -> Sequences:
        """If `lenient`, a symbol that is not in it gets a code below MISSING."""
        known = dict.fromkeys(["", *self.marks, *raw.marks], MISSING)
        known |= {label: code for code, label in enumerate(self.labels)}
        key = str.casefold if self.merge_case else str
        known = {key(label): code for label, code in known.items()}
        found = [known.get(key(symbol_of(value)), MISSING - 1) for value in raw.values]
        data = Sequences(
            np.array([*found, MISSING], np.int16)[raw.codes], raw.lengths, len(self.values)
        )
        if not lenient and len(unseen := np.flatnonzero(data.codes < MISSING)):
            row = int(data.owners(unseen[0]))
            raise InputError(
                f"{raw.name_of(row)}, position {unseen[0] - data.starts[row] + 1:,}: the model has "
                f"never seen {symbol_of(raw.values[raw.codes[unseen[0]]])!r}, only "
                f"{listed(self.labels, 12)}; --unseen missing takes it as a gap"
            )
        return data

    def decode(self, codes: np.ndarray, text: bool = False) -> np.ndarray:
        """An array of the symbols, in one type if they share it."""
        values = self.labels if text else self.values
        alike = len(set(map(type, values))) == 1 and not isinstance(values[0], str)
        return np.array(values, None if alike else object)[codes]


def _order(label: str) -> tuple[float, str]:
    """Whole numbers come first, so that 10 follows 9."""
    return float(label) if re.fullmatch("-?[0-9]+", label) else np.inf, label


def _plain(value: Any, label: str) -> Any:
    """As a model file can hold it. pandas turns whole numbers beside a gap into floats."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return int(value) if label.lstrip("-").isdigit() else value
    return value if isinstance(value, int) else label
