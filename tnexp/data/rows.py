"""Rows as the numerical layers see them: integer codes with weights."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

MISSING = -1


@dataclass(frozen=True, eq=False)
class Rows:
    """`codes` is (row, column), with -1 for a missing cell; `sizes` counts each column's labels.

    each     the weight of one observation in each row. None means 1, so that weights are counts
    ordered  for each ordered column, an id for each label. Neighbours with one id are alike
    targets  the columns that a fit should above all predict from the others
    wide     for each binned column, its labels that stand for several numbers
    """

    codes: np.ndarray
    weights: np.ndarray
    sizes: tuple[int, ...]
    each: np.ndarray | None = None
    ordered: Mapping[int, np.ndarray] = field(default_factory=dict)
    targets: tuple[int, ...] = ()
    wide: Mapping[int, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    @property
    def worth(self) -> float:
        """How many observations of equal weight and without gaps would tell as much of a pair."""
        each = 1 if self.each is None else self.each
        known = np.count_nonzero(self.codes != MISSING) / self.codes.size
        return known**2 * self.total**2 / float((self.weights * each).sum())

    def take(self, which: np.ndarray | slice) -> Rows:
        each = None if self.each is None else self.each[which]
        return replace(self, codes=self.codes[which], weights=self.weights[which], each=each)

    def sample(self, most: int) -> Rows:
        """At most this many of the rows, and always the same ones."""
        if len(self) <= most:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(len(self), most, replace=False)))

    def untargeted(self) -> np.ndarray:
        """The codes, with gaps in place of the targets."""
        codes = self.codes.copy()
        codes[:, self.targets] = MISSING
        return codes

    def focused(self, focus: float) -> Rows:
        """Rows whose log-likelihood is that of these, plus `focus` times that of the targets.

        The latter is log P(row) - log P(row without them), so half of the weights are negative.
        """
        if not focus:
            return self
        codes = np.concatenate([self.codes, self.untargeted()])
        weights = np.concatenate([(1 + focus) * self.weights, -focus * self.weights])
        return replace(self, codes=codes, weights=weights, each=None)

    def distinct(self) -> Rows:
        """Equal rows merged and sorted, so that neighbours share prefixes. Weight 0 is dropped."""
        codes = np.ascontiguousarray(self.codes[self.weights > 0], ">i2")
        keys = codes.view(f"V{2 * codes.shape[1]}").ravel()
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.bincount(group, self.weights[self.weights > 0])
        return replace(self, codes=codes[first].astype(np.int16), weights=weights, each=None)

    def counts(self, columns: Sequence[int]) -> np.ndarray:
        """The weighted contingency table of `columns`, over the rows where all are known."""
        shape = [self.sizes[column] for column in columns]
        codes = self.codes[:, columns]
        known = (codes != MISSING).all(axis=1)
        cells = np.ravel_multi_index(tuple(codes[known].T), shape)
        return np.bincount(cells, self.weights[known], math.prod(shape)).reshape(shape)

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.codes.min(initial=0) == MISSING)

    @property
    def least_nll(self) -> float:
        """No model has a lower NLL: the entropy of the rows, or 0 if gaps let them overlap."""
        rows = self.distinct()
        return 0.0 if rows.has_gaps else rows.nll(np.log(rows.weights / rows.total))

    @property
    def independent_nll(self) -> float:
        """The NLL of the best model with independent columns."""
        counts = (self.counts([column]) for column in range(len(self.sizes)))
        return -sum(float(c[c > 0] @ np.log(c[c > 0] / c.sum())) for c in counts) / self.total

    def nll(self, logs: np.ndarray) -> float:
        return mean_nll(logs, self.weights)

    def digest(self) -> str:
        """A hash of the content."""
        digest = hashlib.sha256(repr([int(size) for size in self.sizes]).encode())
        digest.update(self.codes.astype("<i2").tobytes())
        digest.update(self.weights.astype("<f8").tobytes())
        return digest.hexdigest()[:16]


def mean_nll(logs: np.ndarray, weights: np.ndarray) -> float:
    """The weighted mean of -`logs`. A row of weight 0 does not count, even if it is impossible."""
    return 0.0 - float((weights * np.where(weights > 0, logs, 0)).sum() / weights.sum())


def standard_error(values: np.ndarray, weights: np.ndarray) -> float:
    """Of the weighted mean of one value for each row."""
    variance = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
    return float(np.sqrt(variance / max(weights.sum() - 1, 1)))
