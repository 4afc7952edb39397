"""Setting rows aside. Whole-number weights are counts, and are dealt out one by one."""

from collections.abc import Sequence

import numpy as np

from tnexp.data.rows import MISSING, Rows


def are_counts(weights: np.ndarray) -> bool:
    return bool((weights % 1 == 0).all() and weights.sum() < 1e9)


def observations(rows: Rows) -> Rows:
    """The rows that hold something, weighted so that the total is the number of observations.

    Counts are merged, so a table gives the same result in any row order, listed or tallied.
    """
    rows = rows.take((rows.codes != MISSING).any(axis=1) & (rows.weights > 0))
    if are_counts(rows.weights):
        return rows.distinct()
    return Rows(rows.codes.astype(np.int16), rows.weights / rows.weights.mean(), rows.sizes)


def deal(rows: Rows, shares: Sequence[float], rng: np.random.Generator) -> list[np.ndarray]:
    """Split the weights at random into parts of the given shares. Returns each part's weights."""
    counted = are_counts(rows.weights)
    left = rows.weights.astype(np.int64) if counted else np.ones(len(rows), np.int64)
    ends = np.rint(np.cumsum([0, *shares]) / sum(shares) * left.sum()).astype(int)
    parts = []
    for size in np.diff(ends):
        parts.append(rng.multivariate_hypergeometric(left, size))
        left = left - parts[-1]
    return [part * (1.0 if counted else rows.weights) for part in parts]


def weighted(rows: Rows, weights: np.ndarray) -> Rows:
    """The rows with other weights; those with none are left out."""
    return Rows(rows.codes[weights > 0], weights[weights > 0], rows.sizes)
