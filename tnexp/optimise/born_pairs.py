"""A Born machine's NLL as a loss for sweeps (Han et al., arXiv:1709.01662)."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tnexp.data.rows import Rows
from tnexp.optimise.sweeps import Merged

# The steps that are tried along a line, as shares of the pair's norm.
_LENGTHS = np.array([0, *2.0 ** np.arange(-11.5, 0)])


class BornPairs:
    """The NLL of complete rows. The other cores are isometries, so Z is the pair's squared norm."""

    def __init__(
        self, rows: Rows, columns: Sequence[int], steps: int, rng: np.random.Generator
    ) -> None:
        """`columns` are those of the chain's sites. Each pair gets so many `steps`."""
        self._columns = np.ascontiguousarray(rows.codes[:, columns].T, np.int32)
        self._sizes = [rows.sizes[column] for column in columns]
        self._weights, self._steps, self._rng = rows.weights, steps, rng
        self.noise = 0.0

    def edge(self) -> np.ndarray:
        return np.ones((len(self._weights), 1), np.float32)

    def advance(self, environment: np.ndarray, core: np.ndarray, site: int) -> np.ndarray:
        out = np.empty((len(environment), core.shape[2]), core.dtype)
        for symbol in range(core.shape[1]):
            rows = np.flatnonzero(self._columns[site] == symbol)
            out[rows] = environment.take(rows, axis=0) @ np.ascontiguousarray(core[:, symbol])
        # A row's scale shifts its log-probability by a constant, which the gradient ignores.
        parts = out.view(out.real.dtype)
        lengths = np.sqrt(np.vecdot(parts, parts))
        parts *= 1 / np.where(lengths > 1e-30, lengths, 1)[:, None]
        return out

    def improve(self, pair: np.ndarray, left: np.ndarray, right: np.ndarray, site: int) -> Merged:
        first, second = self._sizes[site : site + 2]
        symbols = self._columns[site] * second + self._columns[site + 1]
        order = np.argsort(symbols, kind="stable")
        left, right, weights = (each.take(order, axis=0) for each in (left, right, self._weights))
        if self.noise:
            # No weight may vanish, or the split would cut its row off for good.
            shapes = weights / weights.min() / self.noise
            weights = self._rng.gamma(shapes) + 0.05 * shapes
        weights = (weights / weights.sum()).astype(pair.real.dtype)
        ends = np.searchsorted(symbols[order], np.arange(first * second + 1)).tolist()
        groups = [(k, slice(a, b)) for k, (a, b) in enumerate(pairwise(ends)) if a < b]
        blocks = pair.reshape(left.shape[1], first * second, right.shape[1]).swapaxes(0, 1)
        blocks = np.divide(blocks, np.linalg.norm(pair), order="C")
        _Pair(left, right, groups).descend(blocks, weights, self._steps)
        return Merged(blocks.swapaxes(0, 1).reshape(pair.shape))


class _Pair:
    """The rows' amplitudes are linear in the pair: a matrix for each of the `groups` of rows."""

    def __init__(
        self, left: np.ndarray, right: np.ndarray, groups: Sequence[tuple[int, slice]]
    ) -> None:
        self._left, self._conjugates, self._groups = left, right.conj(), groups

    def descend(self, blocks: np.ndarray, weights: np.ndarray, steps: int) -> None:
        """Improve `blocks`, of norm 1, by conjugate gradients.

        One product gives the amplitudes all along a line, so each step takes the best of its
        `_LENGTHS`, even one beyond a change of sign.
        """
        half = np.empty(self._conjugates.shape, blocks.dtype)
        lengths, precision = _LENGTHS.astype(weights.dtype), np.finfo(weights.dtype)
        amplitudes, norm = self._amplitudes(blocks, half), 1.0
        pull, size, direction = blocks, 1.0, blocks
        for step in range(steps):
            # A row that truncation has made impossible has no gradient, and is left out here.
            amplitudes[np.abs(amplitudes) < precision.tiny**0.4] = 1
            np.multiply((weights / amplitudes).conj()[:, None], self._conjugates, out=half)
            old_pull, old_size, pull = pull, size, blocks * (-1 / norm)
            for k, rows in self._groups:
                pull[k] += self._left[rows].conj().T @ half[rows]
            if not (size := _inner(pull, pull)) > 1e4 * precision.eps**2:
                return
            kept = step and max(0, size - _inner(pull, old_pull)) / old_size  # Polak-Ribière
            direction = pull + kept * direction if kept else pull
            square = _inner(direction, direction)
            changes, t = self._amplitudes(direction, half), lengths * math.sqrt(norm / square)
            norms = norm + t * (2 * _inner(blocks, direction) + t * square)
            factors = np.abs(1 + t[:, None] * (changes / amplitudes)) + precision.tiny
            best = np.argmin(np.log(norms) - 2 * (np.log(factors) @ weights))
            if not best:
                return
            blocks += t[best] * direction
            amplitudes, norm = amplitudes + t[best] * changes, float(norms[best])

    def _amplitudes(self, blocks: np.ndarray, half: np.ndarray) -> np.ndarray:
        for k, rows in self._groups:
            np.matmul(self._left[rows], blocks[k], out=half[rows])
        return np.asarray(np.vecdot(self._conjugates, half))


def _inner(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.vdot(a, b).real)
