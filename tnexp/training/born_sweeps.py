"""A Born machine's NLL as a loss for sweeps (Han et al., arXiv:1709.01662)."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tnexp.data.rows import Rows
from tnexp.models.chain import Chain
from tnexp.models.gauge import right_canonical
from tnexp.training.lbfgs import minimise
from tnexp.training.sweeps import Merged, Pass, sweep

K = dict(steps=6, soft=0.3, shape=0)


class BornLoss:
    """The NLL of complete rows. The other cores are isometries, so Z is the pair's squared norm."""

    def __init__(self, rows: Rows, rng) -> None:
        self._columns, self._sizes = np.ascontiguousarray(rows.codes.T, np.int32), rows.sizes
        self._weights = rows.weights / rows.total
        self.softness, self.rng = 0.0, rng

    def edge(self) -> np.ndarray:
        return np.ones((len(self._weights), 1))

    def advance(self, environment: np.ndarray, core: np.ndarray, site: int) -> np.ndarray:
        out = np.empty((len(environment), core.shape[2]), core.dtype)
        for symbol in range(core.shape[1]):
            rows = self._columns[site] == symbol
            out[rows] = environment[rows] @ core[:, symbol]
        # A row's scale shifts its log-probability by a constant, which the gradient ignores.
        return out / np.maximum(np.linalg.norm(out, axis=1, keepdims=True), 1e-300)

    def improve(self, pair: np.ndarray, left: np.ndarray, right: np.ndarray, site: int) -> Merged:
        first, second = self._sizes[site : site + 2]
        symbols = self._columns[site] * second + self._columns[site + 1]
        order = np.argsort(symbols, kind="stable")
        left, right, weights = left[order], right[order], self._weights[order]
        if K["shape"] and self.softness:
            weights = weights * self.rng.gamma(K["shape"] / self.softness, size=len(weights))
            weights /= weights.sum()
        ends = np.searchsorted(symbols[order], np.arange(first * second + 1))
        groups = [(k, slice(*span)) for k, span in enumerate(pairwise(ends)) if span[0] < span[1]]
        blocks = pair.reshape(left.shape[1], first, second, -1).transpose(1, 2, 0, 3)
        blocks = np.ascontiguousarray(blocks / np.linalg.norm(pair))
        half, dtype = np.empty(right.shape, pair.dtype), pair.dtype

        def amplitudes(matrices):
            for k, rows in groups:
                np.matmul(left[rows], matrices[k], out=half[rows])
            return np.einsum("nb,nb->n", half, right)

        floor = (
            K["soft"]
            * self.softness
            * np.exp(
                weights
                @ np.log(
                    np.abs(amplitudes(blocks.reshape(first * second, *blocks.shape[2:]))) ** 2
                    + 1e-300
                )
            )
            + 1e-300
        )

        def objective(params: np.ndarray) -> tuple[float, np.ndarray]:
            matrices, norm = (
                params.view(dtype).reshape(first * second, *blocks.shape[2:]),
                params @ params,
            )
            psi = amplitudes(matrices)
            values = np.abs(psi) ** 2 + floor * norm
            pulls = (weights * psi.conj() / values)[:, None] * right
            gradient = matrices * (1 / norm - floor * (weights / values).sum())
            for k, rows in groups:
                gradient[k] -= (left[rows].T @ pulls[rows]).conj()
            return math.log(norm) - weights @ np.log(values), 2 * gradient.view(float).ravel()

        params = blocks.view(float).ravel()
        params, _, _ = minimise(objective, params, np.ones(len(params)), K["steps"], 0.0)
        better = params.view(dtype).reshape(blocks.shape).transpose(2, 0, 1, 3)
        return Merged(better.reshape(pair.shape))
