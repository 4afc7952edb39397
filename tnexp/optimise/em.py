"""Expectation-maximisation for non-negative networks. For an HMM this is Baum-Welch.

The expected counts are the cores times the gradient of the data's log value, so the E-step is the
ordinary backward pass. The cores are kept as P(symbol, right | left), which makes Z = 1.
"""

import math
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from tnexp.contraction.jit import inlined, jit
from tnexp.contraction.pointers import at, view
from tnexp.models.network import TensorNetwork
from tnexp.optimise.protocols import BUDGET, Fit, Objective, gains

# Progress is judged over this many steps.
_WINDOW = 8
# A smaller count becomes 0: it cannot change a sum, and would decay into slow subnormal numbers.
_NEGLIGIBLE = 1e-60


def em(
    network: TensorNetwork,
    objective: Objective,
    momentum: bool = True,
    update: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Iterator[Fit]:
    """An `Optimiser`.

    With `momentum`, each entry moves on by the factor by which it has just changed; a step that
    raises the loss is replaced by the plain one. An `update` takes the place of `m_step`.
    """
    network = best = network.stochastic()
    maximise, params = m_step(network), network.params
    plain, lowest, gained = params, math.inf, gains(_WINDOW)
    for step in count():
        loss, gradient = objective(trial := network.with_params(params), normalised=True)
        if params is plain or loss <= lowest:
            best, lowest, previous = trial, loss, plain
            params = plain = (update or maximise)(-gradient * params)
            if momentum:
                params = maximise(_extrapolated(plain, previous))
        else:
            params = plain
        yield Fit(best, lowest, BUDGET, gained(lowest) if step else math.inf)


def m_step(like: TensorNetwork, backoff: float = 0.0) -> Callable[[np.ndarray], np.ndarray]:
    """A function that turns counts, laid out like the parameters, into parameters, in place.

    P(symbol | left, right) gets `backoff` pseudo-counts from P(symbol | right). An HMM has only
    those.
    """
    shapes = like.layout.shapes.copy()
    shapes[0, :2] = 1, shapes[0, 0] * shapes[0, 1]  # the first core also weights the root's states
    # A leaf's hidden state can copy its parent's, so its core is unconstrained.
    inner = shapes[:, 1] > 1
    inner[list(like.topology.leaves)] = False
    pulls = np.where(inner, math.inf if like.family.factored else backoff, 0.0)
    return lambda counts: _normalise_all(counts, shapes, pulls)


@inlined
def _normalise(counts: np.ndarray, pull: float, spare: np.ndarray) -> None:
    """Turn one site's counts (left, symbol, right) into P(symbol, right | left), in place.

    A state never visited becomes uniform.
    """
    left, size, right = counts.shape
    width, row = size * right, at(counts, 0)
    table, own, lent = at(spare, 0), at(spare, width), at(spare, 2 * width)
    for k in range(width if pull else 0):
        table[k] = 0.0
    for a in range(left if pull else 0):
        for k in range(width):
            table[k] += row[a * width + k]
    for b in range(right if pull else 0):  # it becomes P(symbol | right)
        total = 0.0
        for x in range(size):
            total += table[x * right + b]
        for k in range(b, width, right):
            table[k] = table[k] / total if total > 0.0 else 1.0 / size
    for a in range(left):
        row, total = at(counts, a * width), 0.0
        for k in range(width):
            total += row[k]
        for k in range(0 if total > 0.0 else width):
            row[k] = _NEGLIGIBLE
        scale = 1 / (total or _NEGLIGIBLE * width)
        if not pull:
            for k in range(width):
                row[k] *= scale
            continue
        for x in range(size):
            for b in range(right):
                lent[b] = row[x * right + b] + (lent[b] if x else 0.0)
        for b in range(right):
            own[b] = scale * lent[b] / (lent[b] + pull)
            lent[b] *= scale - own[b]
        for x in range(size):
            for b in range(right):
                row[x * right + b] = own[b] * row[x * right + b] + lent[b] * table[x * right + b]


@jit
def _normalise_all(counts: np.ndarray, shapes: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    most = 0
    for k in range(len(counts)):
        counts[k] = counts[k] if counts[k] > _NEGLIGIBLE else 0.0
    for shape in shapes:
        most = max(most, 3 * shape[1] * shape[3])
    spare = np.empty(most)
    for site in range(len(shapes)):
        core = view(counts, shapes[site, 4], (shapes[site, 0], shapes[site, 1], shapes[site, 3]))
        _normalise(core, pulls[site], spare)
    spare[0] = 0.0  # keeps it alive for the views
    return counts


@jit
def _extrapolated(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    ahead = np.empty(len(new))
    for k in range(len(new)):
        ahead[k] = new[k] * min(2.0, max(0.5, new[k] / (old[k] + _NEGLIGIBLE)))
    return ahead
