"""Conditions on a table's columns: a value, any of several, or a range."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from tnexp.data.cells import Cells, label_of
from tnexp.data.codebook import Codebook, Matched
from tnexp.data.column import DATE, LABEL, Column, numbers_in
from tnexp.data.notation import Hints
from tnexp.errors import InputError, unknown

# Columns with a value or a list of values each, or conditions as the command line takes them.
Given = Mapping[Any, Any] | Sequence[str] | str | None
_OPERATOR = re.compile(r"(?=([<>]=?|=))")


@dataclass(frozen=True)
class Condition:
    """What a column's cell must be: within both limits, and one of the `values` if there are any.

    values     each one's code, and its number if it lies in a bin, or else NaN
    low, high  numbers; for an ordinal column of words, places among its labels
    """

    column: Column
    values: Sequence[tuple[int, float]] = ()
    low: float = -math.inf
    high: float = math.inf

    def _within(self, numbers: Any) -> Any:
        ranged = self.low > -math.inf or self.high < math.inf
        return (numbers >= self.low) & (numbers <= self.high) | (not ranged)

    def _allowed(self) -> list[tuple[int, float]]:
        scale = self.column.scale
        return [
            (code, number)
            for code, number in dict.fromkeys(self.values)
            if self._within(number if self.column.bins else scale[code])
        ]

    @property
    def mask(self) -> np.ndarray:
        """The share of each label or bin that meets it."""
        bins, mask = self.column.bins, np.zeros(len(self.column.labels))
        if self.values:
            for code, number in self._allowed():
                mask[code] += bins.share_of_one(code) if bins and np.isfinite(number) else 1
        elif bins:
            mask[: len(bins)] = np.diff(bins.span(self.low, self.high), axis=0)
        else:
            mask += self._within(self.column.scale)
        return mask.clip(0, 1)

    def draw(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each of these bins, a number that meets it."""
        bins = self.column.bins
        drawn = bins.draw(codes, rng, self.low, self.high) if bins else codes
        if not self.values:
            return drawn
        held, numbers = np.array(sorted(self._allowed())).T
        first, last = (np.searchsorted(held, codes, side) for side in ("left", "right"))
        numbers = numbers[rng.integers(first, last)]
        return np.where(np.isnan(numbers), drawn, numbers)  # a bin may be given by its name

    def met(self, matched: Matched) -> np.ndarray:
        """Which rows of a table meet it. An empty cell does not."""
        codes, numbers = matched.codes, matched.numbers
        if not self.column.bins:
            return np.asarray((codes >= 0) & (self.mask[codes] > 0))
        if not self.values:
            return np.asarray(self._within(numbers))
        words = [code for code, number in self._allowed() if np.isnan(number)]
        return np.isin(codes, words) | np.isin(numbers, [x for _, x in self._allowed()])


def conditions_of(codebook: Codebook, given: Given) -> dict[int, Condition]:
    """By each column's position."""
    clauses: Iterable[tuple[Any, str, Any]]
    if isinstance(given, Mapping):
        lists = {name: list(x) if is_list_like(x) else [x] for name, x in given.items()}
        for name in (name for name, values in lists.items() if not values):
            raise InputError(f"no value is given for column {name!r}")
        clauses = ((name, "=", value) for name, values in lists.items() for value in values)
    else:
        texts = [given] if isinstance(given, str) else given or ()
        clauses = (_split(text, codebook.names) for text in texts)
    by_column = defaultdict(list)
    for name, operator, value in clauses:
        by_column[codebook.position(name)].append((operator, value))
    return {k: _condition(codebook, codebook.columns[k], each) for k, each in by_column.items()}


def _split(text: str, names: Sequence[str]) -> tuple[str, str, str]:
    """Names and labels may hold "=" and "<" too, so split after the longest name of a column."""
    cuts = [(text[: m.start()], m[1], text[m.end(1) :]) for m in _OPERATOR.finditer(text)]
    if not cuts:
        raise InputError(f"a condition is COLUMN=VALUE, or has <, <=, > or >=; not {text!r}")
    known = {name.casefold() for name in names}
    return next((cut for cut in reversed(cuts) if label_of(cut[0]).casefold() in known), cuts[0])


def _condition(codebook: Codebook, column: Column, clauses: Sequence[tuple[str, Any]]) -> Condition:
    found = Condition(column)
    for operator, value in clauses:
        cells = Cells.of(column.name, pd.Series([value]))
        try:
            matched = codebook.matched(column, 0, cells, Hints())
            limit = math.nan
            if operator != "=" and column.is_numeric:
                numbers = numbers_in(cells, column.kind == DATE, Hints(), column.notation)[1]
                limit = cells.by_row(numbers, np.nan)[0]
        except InputError:
            raise InputError(
                f"{value!r} can be read in two ways; write it as the table's column "
                f"{column.name!r} did, or as 1234.5 or 2020-12-31"
            ) from None
        code, what = int(matched.codes[0]), f"value of column {column.name!r}:"
        if operator == "=":
            if code < 0:
                raise unknown(what, label_of(value), column.labels)
            exact = float(matched.numbers[0]) if column.bins else math.nan
            found = replace(found, values=[*found.values, (code, exact)])
            continue
        if column.kind == LABEL:
            raise InputError(
                f"column {column.name!r} has no order, so {operator} does not apply; for the label "
                f"{operator + value!r}, write {column.name}={operator}{value}"
            )
        if np.isnan(limit := column.scale[code] if np.isnan(limit) and code >= 0 else limit):
            raise unknown(what, label_of(value), column.labels)
        if operator in "<>":
            limit = math.nextafter(limit, math.inf if operator == ">" else -math.inf)
        if ">" in operator:
            found = replace(found, low=max(found.low, limit))
        else:
            found = replace(found, high=min(found.high, limit))
    return found
