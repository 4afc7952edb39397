"""Setting rows aside. A row that stands for several observations is dealt out one by one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tnexp.data.rows import MISSING, Rows


def observations(rows: Rows) -> Rows:
    """The rows that hold something.

    Without relative weights they are merged, so that neither their order nor tallying matters.
    """
    rows = rows.take((rows.codes != MISSING).any(axis=1) & (rows.weights > 0))
    return (
        rows.distinct() if rows.each is None else replace(rows, codes=rows.codes.astype(np.int16))
    )


def deal(rows: Rows, shares: Sequence[float], rng: np.random.Generator) -> list[np.ndarray]:
    """Split the observations at random into parts of the given shares. Returns their weights."""
    each = 1.0 if rows.each is None else rows.each
    left = np.rint(rows.weights / each).astype(np.int64)
    ends, parts = np.rint(np.cumsum([0, *shares]) / sum(shares) * left.sum()).astype(int), []
    for size in np.diff(ends):
        parts.append(rng.multivariate_hypergeometric(left, size))
        left = left - parts[-1]
    return [part * each for part in parts]


def weighted(rows: Rows, weights: np.ndarray) -> Rows:
    """The rows with other weights; those left with no observation are dropped."""
    return replace(rows, weights=weights).take(
        weights > (0.5 if rows.each is None else rows.each / 2)
    )
