"""Non-negative matrix factorisation by coordinate Newton steps on the KL divergence.

Near an exact factorisation many entries must reach 0. EM only approaches that, and stalls decades
short.
"""

import math
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from tnexp.contraction.jit import inlined, jit
from tnexp.contraction.lanes import LANES
from tnexp.models.network import TensorNetwork
from tnexp.optimise.objectives import KL
from tnexp.optimise.protocols import BUDGET, Fit

# The KL costs more than a step, so it is taken only after this many.
_WINDOW = 10


def nmf(pair: TensorNetwork, matrix: KL) -> Iterator[Fit]:
    """An `Optimiser` for a chain of two sites."""
    first, second = pair.stochastic().cores
    p, loss = matrix.weights.reshape(matrix.rows.sizes), math.inf
    wide = [_padded(each) for each in (p, p.T, first[0, :, 0].T, second[:, :, 0, 0])]
    left, right = wide[2][:, : p.shape[0]], wide[3][:, : p.shape[1]]
    yield Fit(pair)
    while True:
        _alternate(*wide)
        product = left.T @ right
        with np.errstate(divide="ignore"):
            logs = np.log(product.ravel())
        previous, loss = loss, matrix.loss_of(logs, math.log(product.sum()))
        params = np.concatenate([left.T, right], axis=None)
        fit = Fit(pair.with_params(params), loss, BUDGET, (previous - loss) / _WINDOW)
        yield from repeat(fit, _WINDOW)


def _padded(matrix: np.ndarray) -> np.ndarray:
    """With columns of zeros, so that each row fills whole vectors."""
    out = np.zeros((len(matrix), matrix.shape[1] + -matrix.shape[1] % LANES))
    out[:, : matrix.shape[1]] = matrix
    return out


@jit
def _alternate(p: np.ndarray, transposed: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for step in range(2 * _WINDOW):
        matrix, fixed, free = (transposed, right, left) if step % 2 else (p, left, right)
        _newton(matrix, fixed, free)


@inlined
def _newton(p: np.ndarray, fixed: np.ndarray, free: np.ndarray) -> None:
    """One projected Newton step on each entry of `free`, for p ≈ q = fixedᵀ free.

    The entries of one component do not interact, so they move together. A step may take at most
    nine tenths of any entry of q that p needs, which keeps the KL finite.
    """
    rows, columns = p.shape
    q = np.empty((rows, columns))
    for i in range(rows):
        for j in range(columns):
            q[i, j] = 0.0 if p[i, j] > 0.0 else np.inf  # which makes its share 0
        for k in range(len(free)):
            for j in range(columns):
                q[i, j] += fixed[k, i] * free[k, j]
    slope, curvature, reach = np.empty(columns), np.empty(columns), np.empty(columns)
    for k in range(len(free)):
        for j in range(columns):
            slope[j] = curvature[j] = reach[j] = 0.0
        for i in range(rows):
            weight = fixed[k, i]
            for j in range(columns):
                share = weight / q[i, j]
                pull = p[i, j] * share
                slope[j] += weight - pull
                curvature[j] += pull * share
                reach[j] = share if share > reach[j] else reach[j]
        for j in range(columns):
            step = -free[k, j]
            if curvature[j] > 0.0:
                step = max(step, -0.9 / reach[j], -slope[j] / curvature[j])
            slope[j] = step
            free[k, j] += step
        for i in range(rows):
            weight = fixed[k, i]
            for j in range(columns):
                q[i, j] += weight * slope[j]
