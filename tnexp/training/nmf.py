"""Non-negative matrix factorisation by coordinate Newton steps on the KL divergence.

Near an exact factorisation many entries must reach 0. EM only approaches that, and stalls decades
short. This serves a non-negative MPS of a dense tensor whenever the rank limits just one bond.
"""

import math
from collections.abc import Sequence

import numpy as np

from tnexp.contraction.jit import jit
from tnexp.models.chain import Chain
from tnexp.models.gauge import stochastic
from tnexp.training.fit import BUDGET, CONVERGED, EXACT, Fit
from tnexp.training.target import Target

WINDOW = 10


def full_bonds(sizes: Sequence[int]) -> list[int]:
    """The size of the bond before each site with which a chain holds any tensor."""
    return [min(math.prod(sizes[:k]), math.prod(sizes[k:])) for k in range(len(sizes))]


def only_limited_bond(sizes: Sequence[int], rank: int) -> int | None:
    """The bond that `rank` limits, if no other is limited. Elsewhere a chain can copy symbols."""
    full = full_bonds(sizes)
    widest = int(np.argmax(full))
    others = full[:widest] + full[widest + 1 :]
    return widest if widest > 0 and max(others) <= rank else None


def folded(chain: Chain, bond: int) -> Chain:
    """The chain as two sites, one for each side of `bond`."""
    halves = []
    for cores in (chain.cores[:bond], chain.cores[bond:]):
        merged = cores[0]
        for core in cores[1:]:
            merged = np.tensordot(merged, core, 1).reshape(len(merged), -1, 1, core.shape[3])
        halves.append(merged)
    return Chain(chain.family, halves)


def unfolded(pair: Chain, sizes: Sequence[int], bond: int) -> Chain:
    """The inverse of `folded`: the outer cores copy their symbols inwards."""
    cores = []
    for site, size in enumerate(sizes):
        before, after = math.prod(sizes[:site]), math.prod(sizes[site + 1 :])
        if site < bond:
            source = pair.cores[0] if site == bond - 1 else np.eye(before * size)
            cores.append(source.reshape(before, size, 1, -1))
        else:
            source = pair.cores[1] if site == bond else np.eye(size * after)
            cores.append(source.reshape(-1, size, 1, after))
    return Chain(pair.family, cores)


def nmf(chain: Chain, target: Target, steps: int, tolerance: float) -> Fit:
    """Fit a two-site chain to a matrix, until a sweep gains under `tolerance` of the KL."""
    first, second = stochastic(chain.cores)
    left, right = first[0, :, 0].T.copy(), second[:, :, 0, 0].copy()
    matrix = target.weights.reshape(target.sizes)
    transposed = matrix.T.copy()
    loss, status = math.inf, BUDGET
    for _ in range(math.ceil(steps / WINDOW)):
        for _ in range(WINDOW):
            _newton(matrix, left, right)
            _newton(transposed, right, left)
        product = left.T @ right
        with np.errstate(divide="ignore"):
            logs = np.log(product.ravel())
        previous, loss = loss, target.loss_of(logs, math.log(product.sum()))
        if not previous - loss > WINDOW * tolerance * loss or loss < 1e-16:
            status = CONVERGED
            break
    cores = [left.T.copy()[None, :, None], right[:, :, None, None]]
    return Fit(
        Chain(chain.family, stochastic(cores)), loss, EXACT if target.is_exact(loss) else status
    )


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
