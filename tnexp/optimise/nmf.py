"""Non-negative matrix factorisation by coordinate Newton steps on the KL divergence.

Near an exact factorisation many entries must reach 0. EM only approaches that, and stalls decades
short.
"""

import math
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from tnexp.contraction.jit import jit
from tnexp.models.gauge import stochastic
from tnexp.models.network import TensorNetwork
from tnexp.optimise.objectives import KL
from tnexp.optimise.protocols import BUDGET, Fit

# The KL costs more than a step, so it is taken only after this many.
_WINDOW = 10


def nmf(pair: TensorNetwork, matrix: KL) -> Iterator[Fit]:
    """An `Optimiser` for a chain of two sites."""
    first, second = stochastic(pair.cores)
    left, right = first[0, :, 0].T.copy(), second[:, :, 0, 0].copy()
    p = matrix.weights.reshape(matrix.rows.sizes)
    transposed, loss = p.T.copy(), math.inf
    yield Fit(pair)
    while True:
        for _ in range(_WINDOW):
            _newton(p, left, right)
            _newton(transposed, right, left)
        product = left.T @ right
        with np.errstate(divide="ignore"):
            logs = np.log(product.ravel())
        previous, loss = loss, matrix.loss_of(logs, math.log(product.sum()))
        cores = stochastic([left.T.copy()[None, :, None], right[:, :, None, None]])
        params = np.concatenate(cores, axis=None)
        fit = Fit(pair.with_params(params), loss, BUDGET, (previous - loss) / _WINDOW)
        yield from repeat(fit, _WINDOW)


@jit
def _newton(p: np.ndarray, fixed: np.ndarray, free: np.ndarray) -> None:
    """One projected Newton step on each entry of `free`, for p ≈ q = fixedᵀ free.

    The entries of one component do not interact, so they move together. A step may take at most
    nine tenths of any entry of q that p needs, which keeps the KL finite.
    """
    rows, columns = p.shape
    q = np.zeros((rows, columns))
    for k in range(len(free)):
        for i in range(rows):
            for j in range(columns):
                q[i, j] += fixed[k, i] * free[k, j]
    slope, curvature, reach = np.empty(columns), np.empty(columns), np.empty(columns)
    for k in range(len(free)):
        for j in range(columns):
            slope[j] = curvature[j] = reach[j] = 0.0
        for i in range(rows):
            for j in range(columns):
                share = fixed[k, i] / q[i, j] if p[i, j] > 0.0 else 0.0
                slope[j] += fixed[k, i] - p[i, j] * share
                curvature[j] += p[i, j] * share * share
                reach[j] = max(reach[j], share)
        for j in range(columns):
            step = -free[k, j]
            if curvature[j] > 0.0:
                step = max(step, -0.9 / reach[j], -slope[j] / curvature[j])
            slope[j] = step
            free[k, j] += step
        for i in range(rows):
            for j in range(columns):
                q[i, j] += fixed[k, i] * slope[j]
