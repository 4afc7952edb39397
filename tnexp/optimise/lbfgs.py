"""Full-batch L-BFGS for Born machines, LPS and real MPS.

SciPy's L-BFGS takes no preconditioner, and at these sizes its own work outweighs the gradient's.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import count, islice

import numpy as np

from tnexp.contraction.jit import inlined, jit
from tnexp.models.network import TensorNetwork
from tnexp.optimise.protocols import BUDGET, CONVERGED, STALLED, Fit, Objective, gains

# A settled fit moves less, so each stretch between changes of gauge is this much longer.
_GROWTH = 1.6
# Added to the squared Schmidt values, as a share of their mean, before they are inverted.
_DAMPING = 0.01
# Progress is judged over this many successful steps.
_WINDOW = 10
# With no past, a step is at most this share of the scaled gradient.
_FIRST = 0.1


def lbfgs(
    network: TensorNetwork, objective: Objective, memory: int = 8, stretch: float = 30
) -> Iterator[Fit]:
    """An `Optimiser` that remembers `memory` steps, and first changes gauge after `stretch`."""
    for number in count():
        network, scaling = precondition(network)
        at, past = network.with_params, Past(memory, scaling)
        course = descend(lambda x, at=at: objective(at(x)), network.params, past)
        for step, (params, loss, status, gain) in enumerate(islice(course, int(stretch) + 1)):
            network = at(params)
            if step or not number or status != BUDGET:  # a change of gauge is not a step
                yield Fit(network, loss, status, gain)
            if status != BUDGET:
                return
        stretch *= _GROWTH


def precondition(network: TensorNetwork) -> tuple[TensorNetwork, np.ndarray]:
    """Change to a gauge in which the network's metric is (near) diagonal; return its inverse."""
    cores, spectra = network.normal_form()
    if network.family.signed and reduce(np.matmul, (c.sum(axis=(1, 2)) for c in cores)) < 0:
        cores[0] = -cores[0]
    network = network.with_cores(cores)
    bonds = network.layout.shapes[:, 0]
    inverse = 1 / (np.concatenate(spectra) + np.repeat(_DAMPING / bonds, bonds))
    return network, np.repeat(inverse, np.repeat(network.layout.lengths // bonds, bonds))


class Past:
    """The last `memory` steps. With `scaling` as its first diagonal, they make an inverse Hessian.

    history     a ring of steps s and changes y of the gradient. They only shape the direction, so
                single precision is enough
    curvatures  s·y and y·H₀y for each
    """

    def __init__(self, memory: int, scaling: np.ndarray) -> None:
        self.history = np.empty((2, memory + 1, len(scaling)), np.float32)
        self.curvatures, self.scaling, self.pairs = np.empty((2, memory + 1)), scaling, 0


def descend(
    function: Callable[..., tuple[float, np.ndarray]], x: np.ndarray, past: Past
) -> Iterator[tuple[np.ndarray, float, str, float]]:
    """L-BFGS from `x`. The `past` may come from a function much like this one, and is added to.

    Yields the fields of a `Fit` after each evaluation. The line search backtracks, so it also
    refuses a point where the loss is infinite.
    """
    loss, gradient = function(x)
    if not math.isfinite(loss):
        yield x, math.inf, STALLED, math.inf
        return
    direction, gained = np.empty(len(x)), gains(_WINDOW)
    arrays = past.scaling, past.history, past.curvatures, direction
    slope, gain = _turn(x, x, gradient, gradient, past.pairs, *arrays)[1], gained(loss)
    length = 1.0 if past.pairs else min(1.0, 0.3 / math.sqrt(1e-300 - _FIRST * slope))
    yield x, loss, BUDGET, gain
    while not -slope < 1e-20:
        trial = x + direction if length == 1.0 else x + length * direction
        new_loss, new_gradient = function(trial)
        # Beside an amplitude of 0 the slope is huge and promises far more than any step can give.
        if new_loss <= loss + 1e-4 * max(length * slope, -1.0):
            past.pairs, slope = _turn(x, trial, gradient, new_gradient, past.pairs, *arrays)
            x, loss, gradient, length, gain = trial, new_loss, new_gradient, 1.0, gained(new_loss)
        else:
            # The minimum of the parabola through both points, kept within bounds.
            share = -slope * length / (2 * (new_loss - loss - slope * length))
            length *= min(0.5, share) if share > 0.1 else 0.1
            if length < 1e-12:
                yield x, loss, STALLED, gain
                return
        yield x, loss, BUDGET, gain
    yield x, loss, CONVERGED, gain


@inlined
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = np.float32(0.0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return float(total)


@inlined
def _add(factor: float, a: np.ndarray, out: np.ndarray) -> None:
    single = np.float32(factor)
    for k in range(len(a)):
        out[k] += single * a[k]


@jit
def _turn(
    old_x: np.ndarray, x: np.ndarray, old_gradient: np.ndarray, gradient: np.ndarray, pairs: int,
    scaling: np.ndarray, history: np.ndarray, curvatures: np.ndarray, direction: np.ndarray,
) -> tuple[int, float]:  # fmt: skip
    """Remember the last step, and write the next direction by the two-loop recursion.

    Returns the number of pairs so far and the slope along the direction.
    """
    ring = history.shape[1]
    s, y = history[0, pairs % ring], history[1, pairs % ring]
    q = np.empty(len(x), np.float32)
    sy = yy = 0.0
    for k in range(len(x)):
        step, change = x[k] - old_x[k], gradient[k] - old_gradient[k]
        s[k], y[k], q[k] = step, change, gradient[k]
        sy += step * change
        yy += change * scaling[k] * change
    if sy > 0.0:
        curvatures[0, pairs % ring], curvatures[1, pairs % ring] = sy, yy
        pairs += 1
    oldest, newest = max(0, pairs - ring + 1), (pairs - 1) % ring
    alphas = np.empty(ring)
    for age in range(pairs - 1, oldest - 1, -1):
        slot = age % ring
        alphas[slot] = _dot(history[0, slot], q) / curvatures[0, slot]
        _add(-alphas[slot], history[1, slot], q)
    gamma = curvatures[0, newest] / curvatures[1, newest] if pairs else _FIRST
    for k in range(len(x)):
        q[k] *= gamma * scaling[k]
    for age in range(oldest, pairs):
        slot = age % ring
        _add(alphas[slot] - _dot(history[1, slot], q) / curvatures[0, slot], history[0, slot], q)
    slope = 0.0
    for k in range(len(x)):
        direction[k] = -q[k]
        slope -= q[k] * gradient[k]
    return pairs, slope
