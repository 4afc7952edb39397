"""What a table shows of each two columns, to hold a model against."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from tnexp.data.rows import Rows
from tnexp.structure.dependence import (
    chance,
    coarse,
    evidence,
    label_groups,
    mutual_information,
    pair_counts,
)

# The chance that any pair of a table is called clear, although all its columns are independent.
_FALSE_ALARMS = 0.01


class Pairs(NamedTuple):
    """Many labels on few rows would show mostly noise, so each column's labels are in `groups`.

    information  (column, column): mutual information in nats
    rows         (column, column): how many rows have both
    """

    information: np.ndarray
    rows: np.ndarray
    groups: Sequence[np.ndarray]

    @classmethod
    def of(cls, rows: Rows) -> Pairs:
        few = coarse(rows, groups := label_groups(rows))
        counts = pair_counts(few)
        totals = evidence(counts, few.sizes, few.sizes)[1]
        # Unequal weights make the rows worth fewer.
        worth = 1.0 if rows.each is None else rows.total / (rows.weights @ rows.each)
        return cls(mutual_information(counts, few.sizes), totals * worth, groups)

    @property
    def _sizes(self) -> list[int]:
        return [int(places.max()) + 1 for places in self.groups]

    @property
    def beyond_chance(self) -> np.ndarray:
        noise = chance(self._sizes, self._sizes) / self.rows.clip(1)
        return np.asarray(np.maximum(self.information - noise, 0))

    @property
    def clear(self) -> np.ndarray:
        """Whether the G-test rejects independence, above the diagonal."""
        free = 2 * chance(self._sizes, self._sizes).clip(0.5)
        tests = len(free) * (len(free) - 1) / 2
        return np.triu(chdtrc(free, 2 * self.rows * self.information) * tests < _FALSE_ALARMS, 1)

    def in_model(self, probabilities: np.ndarray) -> np.ndarray:
        """A model's `information`, from its probability of each two labels."""
        starts = np.cumsum([0, *self._sizes])
        places = np.concatenate([start + g for start, g in zip(starts, self.groups, strict=False)])
        merged = np.zeros((starts[-1], starts[-1]))
        np.add.at(merged, (places[:, None], places), probabilities)
        return mutual_information(merged, self._sizes)
