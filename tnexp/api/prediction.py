"""What the rest of a row says about one of its cells: a prediction, or that it is out of place."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from tnexp.api.answers import require_possible
from tnexp.api.imputation import as_in, best_guess, read_codes
from tnexp.api.labelled import LabelledMixture
from tnexp.data.bins import place_of
from tnexp.data.cells import RawTable, categorical_text, listed
from tnexp.data.codebook import Matched
from tnexp.data.column import Column
from tnexp.data.rows import MISSING
from tnexp.errors import InputError
from tnexp.limits import require_memory
from tnexp.models import queries

INTERVAL = {"low": 0.05, "high": 0.95}
# The degrees of freedom of a number's tails.
_FREEDOM = 4


class Prediction(NamedTuple):
    """A column, and its `chances` (row, label) given each row's other cells."""

    matched: Matched
    chances: np.ndarray
    notes: list[str]

    def values(self, text: bool = False) -> Any:
        """The most probable label, or the mean of a number."""
        return as_in(self.matched, *best_guess(self.matched.column, self.chances), text=text)

    def interval(self, text: bool = False) -> dict[str, Any]:
        if not (bins := self.matched.column.bins):
            raise InputError(f"column {self.matched.column.name!r} has labels, and so no interval")
        inside, first = self.chances[:, : len(bins)], np.zeros(len(self.chances), int)
        return {
            name: as_in(self.matched, first, bins.quantile(inside, level), text=text)
            for name, level in INTERVAL.items()
        }

    def details(self, text: bool = False) -> dict[str, Any]:
        """The interval of a number, and `p_<label>` for each label that is not a bin."""
        column = self.matched.column
        labels = list(enumerate(column.labels))[len(column.bins or ()) :]
        shares = {f"p_{label}": self.chances[:, k] for k, label in labels}
        return (self.interval(text) if column.bins else {}) | shares


def predict(model: LabelledMixture, table: RawTable, name: Any, unseen: str) -> Prediction:
    """What the table itself has in that column is not looked at."""
    codebook = model.codebook
    size = codebook.sizes[k := codebook.position(name)]
    require_memory(24 * len(table) * size, f"predicting {size:,} labels", "take fewer rows")
    matches, codes = read_codes(model, table := codebook.filled_out(table, k), unseen)
    wanted, chances = np.zeros(codes.shape, bool), np.zeros((len(table), size))
    wanted[:, k] = True
    for rows, _, found in queries.posteriors(model.density, np.maximum(codes, MISSING), wanted):
        require_possible(found.any(axis=1), table.index, rows)
        chances[rows] = found
    others = [name for name in table.added if name != codebook.names[k]]
    notes = [f"taken as empty, since the table lacks it: {listed(others)}"] * bool(others)
    return Prediction(matches[k], chances, notes)


def _surprise(column: Column, marginal: np.ndarray, chances: np.ndarray, codes: np.ndarray) -> Any:
    """-log P(the label). One of many bins is never likely, so for a number it is that of a tail."""
    total = (own := np.take_along_axis(chances, codes[:, None], axis=1))[:, 0]
    if column.bins:
        count, total = len(column.bins), (chances * (chances <= own)).sum(axis=1)
        inside = (codes < count) & chances[:, :count].any(axis=1)
        far = _beyond(marginal[:count], chances[inside, :count], codes[inside])
        total[inside] = np.minimum(total[inside], far)
    with np.errstate(divide="ignore"):
        return np.where(chances.any(axis=1), 0.0 - np.log(total.clip(0, 1)), -np.inf)


def _beyond(marginal: np.ndarray, chances: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The chance of a number so far from the median, by Student's law through the quartiles.

    A model that has learnt from a wrong cell gives its bin some probability, but hardly moves
    its quartiles. Numbers count by their normal scores.
    """
    ends = np.cumsum([0, *marginal / marginal.sum()])

    def score(places: np.ndarray) -> np.ndarray:
        return ndtri(np.interp(places, np.arange(len(ends)), ends).clip(1e-4, 1 - 1e-4))

    low, median, high = (score(np.add(*place_of(chances, level))) for level in (0.25, 0.5, 0.75))
    distance = np.clip(median, score(codes), score(codes + 1)) - median
    scale = np.where(distance > 0, high - median, median - low) / stdtrit(_FREEDOM, 0.75)
    return np.asarray(2 * stdtr(_FREEDOM, -np.abs(distance) / scale.clip(1e-3)))


def explain(
    model: LabelledMixture, table: RawTable, unseen: str, text: bool = False
) -> dict[str, Any]:
    """Each row's most surprising cell given its others, and the best guess in that cell's place.

    A row has none if it is empty, or impossible whichever one cell is left out.
    """
    matches, codes = read_codes(model, table, unseen)
    count, bins = len(table), {k: m.column.bins for k, m in enumerate(matches) if m.column.bins}
    remote = {k: each.remoteness(matches[k].numbers) for k, each in bins.items()}
    nothing = np.full((1, len(matches)), MISSING)
    marginals = {k: chances[0] for _, k, chances in queries.posteriors(model.density, nothing)}
    surprises, suspects = np.full(count, -np.inf), np.full(count, -1)
    guesses, means = np.zeros(count, int), np.zeros(count)
    for rows, k, chances in queries.posteriors(
        model.density, np.maximum(codes, MISSING), codes > MISSING
    ):
        found = _surprise(matches[k].column, marginals[k], chances, codes[rows, k])
        found += remote[k][rows] if k in remote else 0
        rows = rows[higher := found > surprises[rows]]
        surprises[rows], suspects[rows] = found[higher], k
        guesses[rows], means[rows] = best_guess(matches[k].column, chances[higher])
    held, expected = np.full((2, count), "" if text else None, object)
    for k in np.unique(suspects[suspects >= 0]).tolist():
        rows, cells = suspects == k, matches[k].cells
        values = np.array([*(cells.labels if text else cells.values), ""], object)
        held[rows] = values[cells.codes[rows]]
        expected[rows] = np.asarray(as_in(matches[k], guesses[rows], means[rows], text), object)
    names = [table.keys[matched.position] for matched in matches]
    columns = {
        "suspect_column": np.array([*names, "" if text else None], object)[suspects],
        "suspect_value": held,
        "expected_value": expected,
    }
    if text:
        columns = {key: categorical_text(each, np.arange(count)) for key, each in columns.items()}
    return columns | {"surprise": np.where(suspects >= 0, surprises, np.nan)}
