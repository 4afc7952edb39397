"""Two-site sweeps: merge two cores, improve them with the rest fixed, split them, and move on.

    left ── [ core ── core ] ── right      `left` and `right` are the data's environments:
              │  ╲      │                  for each row, the product of the cores on that side
           symbol label symbol

The SVD that splits the pair chooses the bond's size. One core, the centre, may have a label axis
in the place of the purification axis, and it travels with the sweep.
A `PairLoss` says what is fitted.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.linalg import norm
from scipy.linalg import qr

from tnexp.models.gauge import truncated_svd

# Environments beyond this many numbers are kept only at every √N-th site, and else recomputed.
_KEPT = 2**27


class Merged(NamedTuple):
    """A pair of cores as (left · symbol, label, symbol · right), in the basis to truncate it in.

    The two matrices, if any, lead back from that basis on each side.
    """

    pair: np.ndarray
    back: tuple[np.ndarray, np.ndarray] | None = None


class PairLoss(Protocol):
    def edge(self) -> np.ndarray:
        """The environment beyond an end of the chain: a column of ones."""

    def advance(self, environment: np.ndarray, core: np.ndarray, site: int) -> np.ndarray:
        """Carry (row, bond) across `core` (bond, symbol, next bond)."""

    def improve(self, pair: np.ndarray, left: np.ndarray, right: np.ndarray, site: int) -> Merged:
        """A better `pair` for `site` and the site after it."""


class Pass(NamedTuple):
    """The chain after a pass to one end. `error` is the largest share of a pair that was cut."""

    cores: list[np.ndarray]
    error: float
    failure: str | None = None


class _Side:
    """The environments on one side of the centre, by the number of sites that they cover."""

    def __init__(
        self, cores: list[np.ndarray], loss: PairLoss, mirrored: bool, stride: int
    ) -> None:
        self._cores, self._loss, self._mirrored, self._stride = cores, loss, mirrored, stride
        self._known = {0: loss.edge()}

    def covering(self, count: int) -> np.ndarray:
        """The environment of `count` sites. Larger ones are forgotten: their cores will change."""
        while (top := next(reversed(self._known))) > count:
            del self._known[top]
        for depth in range(top, count):
            site = len(self._cores) - 1 - depth if self._mirrored else depth
            core = self._cores[site][:, :, 0]
            core = core.transpose(2, 1, 0) if self._mirrored else core
            self._known[depth + 1] = self._loss.advance(self._known[depth], core, site)
            if depth % self._stride == 0:
                for old in range(depth - self._stride + 1, depth):
                    self._known.pop(old, None)
        return self._known[count]


def sweep(
    start: Sequence[np.ndarray], loss: PairLoss, most: int, cutoffs: Iterable[float],
    rough: bool = False,
) -> Iterator[Pass]:  # fmt: skip
    """Pass from the centre to the last site, back to the first, and so on, once for each cutoff.

    The centre is the core with a label axis, or else the first. If an SVD fails, the chain as it
    then stands is the last thing yielded. If `rough`, for a chain without labels, a bond that has
    its `most` keeps that size.
    """
    cores, sites = list(start), len(start)
    centre = int(np.argmax([core.shape[2] for core in cores]))
    stride = 1 if len(loss.edge()) * most * sites <= _KEPT else math.isqrt(sites)
    lefts, rights = _Side(cores, loss, False, stride), _Side(cores, loss, True, stride)
    for cutoff in cutoffs:
        onwards, error = centre < sites - 1, 0.0
        for site in range(centre, sites - 1) if onwards else range(sites - 2, -1, -1):
            first, second = cores[site], cores[site + 1]
            pair = np.tensordot(first, second, 1).transpose(0, 1, 2, 4, 3, 5)
            pair = pair.reshape(first[:, :, 0, 0].size, -1, second[0, :, 0].size)
            try:
                merged = loss.improve(
                    pair, lefts.covering(site), rights.covering(sites - 2 - site), site
                )
                if rough and len(second) == most:
                    ahead = second.reshape(most, -1) if onwards else first.reshape(-1, most).T
                    left, right, cut = _split_near(merged.pair[:, 0], onwards, ahead)
                else:
                    left, right, cut = _split(merged, onwards, most, cutoff)
            except np.linalg.LinAlgError as failure:
                yield Pass(list(cores), error, f"stopped at bond {site + 1}: {failure}")
                return
            cores[site] = left.reshape(*first.shape[:2], *left.shape[1:])
            cores[site + 1] = right.reshape(*right.shape[:2], second.shape[1], -1).swapaxes(1, 2)
            error = max(error, cut)
        centre = sites - 1 if onwards else 0
        yield Pass(list(cores), error)


def _split(
    merged: Merged, onwards: bool, most: int, cutoff: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Two factors, each with a label axis in the middle. The one ahead takes weights and labels."""
    rows, labels, columns = merged.pair.shape
    matrix = merged.pair.reshape(rows if onwards else rows * labels, -1)
    left, values, right, error = truncated_svd(matrix, most, cutoff)
    left, right = (left, values[:, None] * right) if onwards else (left * values, right)
    left, right = left.reshape(rows, -1, len(values)), right.reshape(len(values), -1, columns)
    if merged.back is not None:
        left, right = np.tensordot(merged.back[0], left, 1), right @ merged.back[1].T
    return left, right, error


def _split_near(
    pair: np.ndarray, onwards: bool, ahead: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """`_split` for a bond that keeps its size, by one power step from the rows of the core `ahead`.

    A pair changes little in a pass, so that is nearly as good as an SVD, and six times as quick.
    """
    matrix = pair if onwards else pair.T
    if not math.isfinite(size := norm(matrix)):
        raise np.linalg.LinAlgError("the matrix is not finite")
    basis = qr(matrix @ ahead.conj().T, mode="economic", check_finite=False)[0]
    rest = basis.conj().T @ matrix
    left, right = (basis, rest) if onwards else (rest.T, basis.T)
    return left[:, None], right[:, None], 1 - float(norm(rest) / size) ** 2
