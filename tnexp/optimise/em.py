"""Expectation-maximisation for non-negative chains. For an HMM this is Baum-Welch.

The expected counts are the cores times the gradient of the data's log value, so the E-step is the
ordinary backward pass. The cores are kept as P(symbol, right | left), which makes Z = 1.
"""

import math
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from tnexp.contraction.blas import view
from tnexp.contraction.jit import inlined, jit
from tnexp.models.gauge import stochastic
from tnexp.models.network import TensorNetwork
from tnexp.optimise.protocols import BUDGET, Fit, Objective, gains

# Progress is judged over this many steps.
_WINDOW = 8
# A smaller count becomes 0: it cannot change a sum, and would decay into slow subnormal numbers.
_NEGLIGIBLE = 1e-60
Blur = Callable[[np.ndarray], np.ndarray]


def em(
    chain: TensorNetwork, objective: Objective, momentum: bool = True,
    prior: np.ndarray | None = None, blur: Blur = np.asarray,
) -> Iterator[Fit]:  # fmt: skip
    """An `Optimiser`.

    `prior` holds pseudo-counts, laid out like the parameters, as shares of the total weight, and
    `blur` may move counts between labels.
    With `momentum`, each entry moves on by the factor by which it has just changed; a step that
    raises the loss is replaced by the plain one.
    """
    chain = best = chain.with_cores(stochastic(chain.cores))
    shapes, hidden, params = chain.layout.shapes, chain.family.factored, chain.params
    prior = np.zeros(len(params)) if prior is None else prior
    plain, lowest, gained = params, math.inf, gains(_WINDOW)
    for step in count():
        loss, gradient = objective(trial := chain.with_params(params), normalised=True)
        if params is plain or loss <= lowest:
            best, lowest, previous = trial, loss, plain
            params = plain = normalise_counts(
                blur(_counts(params, gradient, prior)), shapes, hidden
            )
            if momentum:
                params = normalise_counts(_extrapolated(plain, previous), shapes, hidden)
        else:
            params = plain
        yield Fit(best, lowest, BUDGET, gained(lowest) if step else math.inf)


@inlined
def _normalise(counts: np.ndarray, hidden: bool, emissions: np.ndarray) -> None:
    """Turn one site's counts (left, symbol, right) into P(symbol, right | left), in place.

    In an HMM that is P(right | left) P(symbol | right). A state never visited becomes uniform.
    """
    left, size, right = counts.shape
    for k in range(size * right if hidden else 0):
        emissions[k] = 0.0
    rows = view(counts, 0, (left, size * right))
    for a in range(left):
        total = 0.0
        for k in range(size * right):
            total += rows[a, k]
            if hidden:
                emissions[k] += rows[a, k]
        for k in range(size * right):
            rows[a, k] = rows[a, k] / total if total > 0.0 else 1.0 / (size * right)
    table = view(emissions, 0, (size, right))
    for b in range(right if hidden else 0):
        total = 0.0
        for x in range(size):
            total += table[x, b]
        for x in range(size):
            table[x, b] = table[x, b] / total if total > 0.0 else 1.0 / size
        for a in range(left):
            transition = 0.0
            for x in range(size):
                transition += counts[a, x, b]
            for x in range(size):
                counts[a, x, b] = transition * table[x, b]


@jit
def normalise_counts(counts: np.ndarray, shapes: np.ndarray, hidden: bool) -> np.ndarray:
    """Turn counts, laid out like the parameters, into parameters, in place."""
    emissions = np.empty(len(counts))
    for k in range(len(counts)):
        counts[k] = counts[k] if counts[k] > _NEGLIGIBLE else 0.0
    for site in range(len(shapes)):
        core = view(counts, shapes[site, 4], (shapes[site, 0], shapes[site, 1], shapes[site, 3]))
        # The last hidden state can copy the one before it, so the last core is unconstrained.
        _normalise(core, hidden and site < len(shapes) - 1, emissions)
    return counts


@jit
def _counts(params: np.ndarray, gradient: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """`gradient` is that of the NLL's data term, so it is negative."""
    counts = np.empty(len(params))
    for k in range(len(params)):
        counts[k] = prior[k] - params[k] * gradient[k]
    return counts


@jit
def _extrapolated(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    ahead = np.empty(len(new))
    for k in range(len(new)):
        ahead[k] = new[k] * min(2.0, max(0.5, new[k] / (old[k] + _NEGLIGIBLE)))
    return ahead
