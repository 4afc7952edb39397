"""A Born machine's NLL as a loss for sweeps (Han et al., arXiv:1709.01662)."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np

from tnexp.data.rows import Rows
from tnexp.optimise.lbfgs import Past, descend
from tnexp.optimise.sweeps import Merged


class BornPairs:
    """The NLL of complete rows. The other cores are isometries, so Z is the pair's squared norm."""

    def __init__(
        self, rows: Rows, columns: Sequence[int], steps: int, rng: np.random.Generator
    ) -> None:
        """`columns` are those of the chain's sites. Each pair gets `steps` of L-BFGS."""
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
        shape, conjugates = (first * second, left.shape[1], right.shape[1]), right.conj()
        half, double = np.empty(right.shape, pair.dtype), np.promote_types(pair.dtype, float)

        def objective(params: np.ndarray) -> tuple[float, np.ndarray]:
            """A row that truncation has made impossible has no gradient, and is left out here."""
            matrices, norm = params.view(double).reshape(shape).astype(pair.dtype), params @ params
            for k, rows in groups:
                np.matmul(left[rows], matrices[k], out=half[rows])
            amplitudes = np.vecdot(conjugates, half)
            amplitudes[np.abs(amplitudes) < 1e-30] = 1
            np.multiply((2 * weights / amplitudes).conj()[:, None], conjugates, out=half)
            matrices *= float(2 / norm)
            for k, rows in groups:
                matrices[k] -= left[rows].conj().T @ half[rows]
            nll = math.log(norm) - 2 * float(weights @ np.log(np.abs(amplitudes), dtype=float))
            return nll, matrices.astype(double, copy=False).view(float).ravel()

        blocks = (pair / np.linalg.norm(pair)).reshape(shape[1], shape[0], shape[2]).swapaxes(0, 1)
        params = np.ascontiguousarray(blocks, double).view(float).ravel()
        course = descend(objective, params, Past(8, np.ones(len(params))))
        params = deque(islice(course, self._steps + 1), maxlen=1)[0][0]
        blocks = params.view(double).reshape(shape).swapaxes(0, 1)
        return Merged(blocks.astype(pair.dtype, order="C").reshape(pair.shape))
