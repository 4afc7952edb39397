"""Full-batch L-BFGS for Born machines, LPS and real MPS.

SciPy's L-BFGS takes no preconditioner, and at these sizes its own work outweighs the gradient's.
"""

import math
from collections.abc import Callable

import numpy as np

from tnexp.contraction.jit import inlined, jit
from tnexp.models.chain import Chain
from tnexp.models.gauge import schmidt_form
from tnexp.training.fit import BUDGET, CONVERGED, EXACT, STALLED, Fit
from tnexp.training.target import Target

# Steps remembered. A tensor is followed through many decades of KL, which rewards a longer memory.
MEMORY, TENSOR_MEMORY = 8, 30
# Steps between changes of gauge, at first. A settled fit moves less, so each stretch is longer.
STRETCH, GROWTH = 30, 1.6
# Added to the squared Schmidt values, as a share of their mean, before they are inverted.
DAMPING = 0.01
# Progress is judged over this many steps.
WINDOW = 10
# No KL is worth pursuing below this.
_FLOOR = 1e-16


def lbfgs(chain: Chain, target: Target, steps: int, tolerance: float) -> Fit:
    """Minimise the loss in at most `steps` evaluations, until it gains under `tolerance` a step.

    For a tensor, `tolerance` is relative to the KL.
    """
    tensor = target.tensor is not None
    stretch = STRETCH * (2.0 if tensor else 1.0)
    while True:
        chain, scaling = precondition(chain)
        allowed = min(steps, int(stretch))
        params, loss, status = minimise(
            target.objective(chain), chain.params, scaling, allowed, tolerance, tensor
        )
        chain, steps, stretch = chain.with_params(params), steps - allowed, stretch * GROWTH
        if status != BUDGET or steps <= 0:
            return Fit(chain, loss, EXACT if target.is_exact(loss) else status)


def precondition(chain: Chain) -> tuple[Chain, np.ndarray]:
    """Change to the gauge in which the chain's own metric is diagonal, and return its inverse."""
    cores, spectra = schmidt_form(chain.cores)
    if not chain.family.squared and _total(cores) < 0:
        cores[0] = -cores[0]
    chain = Chain(chain.family, cores)
    bonds = np.array(chain.bonds[:-1])
    inverse = 1 / (np.concatenate(spectra) + np.repeat(DAMPING / bonds, bonds))
    return chain, np.repeat(inverse, np.repeat(chain.layout.lengths // bonds, bonds))


def _total(cores: list[np.ndarray]) -> float:
    vector = np.ones(1)
    for core in cores:
        vector = vector @ core.sum(axis=(1, 2))
    return float(vector[0])


def minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    x: np.ndarray,
    scaling: np.ndarray,
    steps: int,
    tolerance: float,
    tensor: bool = False,
) -> tuple[np.ndarray, float, str]:
    """L-BFGS from `x`, with `scaling` as the diagonal of the first inverse Hessian.

    The line search backtracks, so it also refuses a point where the loss is infinite.
    """
    loss, gradient = objective(x)
    if not math.isfinite(loss):
        return x, math.inf, STALLED
    # Single precision is enough for the history: it only shapes the direction.
    ring = 1 + (TENSOR_MEMORY if tensor else MEMORY)
    history, curvatures = np.empty((2, ring, len(x)), np.float32), np.empty((2, ring))
    direction = -scaling * gradient
    slope = float(direction @ gradient)
    length, pairs, losses = min(0.1, 0.3 / math.sqrt(1e-300 - slope)), 0, [loss]
    for _ in range(steps):
        if -slope < 1e-20 or (tensor and loss < _FLOOR):
            return x, loss, CONVERGED
        trial = x + direction if length == 1.0 else x + length * direction
        new_loss, new_gradient = objective(trial)
        # Beside an amplitude of 0 the slope is huge and promises far more than any step can give.
        if not new_loss <= loss + 1e-4 * max(length * slope, -1.0):
            # The minimum of the parabola through both points, kept within bounds.
            share = -slope * length / (2 * (new_loss - loss - slope * length))
            length *= min(0.5, share) if share > 0.1 else 0.1
            if length < 1e-12:
                return x, loss, STALLED
            continue
        pairs, slope = _turn(
            x, trial, gradient, new_gradient, scaling, history, curvatures, pairs, direction
        )
        x, loss, gradient, length = trial, new_loss, new_gradient, 1.0
        losses.append(loss)
        least = WINDOW * tolerance * (loss if tensor else 1.0)
        if len(losses) > WINDOW and losses[-1 - WINDOW] - loss < least:
            return x, loss, CONVERGED
    return x, loss, BUDGET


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
    old_x: np.ndarray, x: np.ndarray, old_gradient: np.ndarray, gradient: np.ndarray,
    scaling: np.ndarray, history: np.ndarray, curvatures: np.ndarray, pairs: int,
    direction: np.ndarray,
) -> tuple[int, float]:  # fmt: skip
    """Remember the last step, and write the next direction by the two-loop recursion.

    Returns the number of pairs so far and the slope along the direction. `history` is a ring of
    steps s and gradient changes y; `curvatures` holds s·y and y·H₀y for each.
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
    gamma = curvatures[0, newest] / curvatures[1, newest] if pairs else 0.1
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
