"""Where objectives and optimisers meet, and the one rule that stops them."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from tnexp.models.network import TensorNetwork

CONVERGED, BUDGET, STALLED, EXACT = "converged", "step budget", "stalled", "exact"
# Gains shrink, so the steps to come gain at most about this share of the latest, on average.
_WANING = 0.5


class Objective(Protocol):
    """A loss in nats. Below its `floor`, there is nothing left to gain."""

    floor: float

    def __call__(self, network: TensorNetwork, normalised: bool = ...) -> tuple[float, np.ndarray]:
        """The loss, and its gradient by the parameters. With `normalised`, Z is taken to be 1."""

    def unit(self, loss: float) -> float:
        """What a change of this loss is measured in."""

    def is_exact(self, loss: float) -> bool: ...


class Fit(NamedTuple):
    """A network, its loss, why it goes no further, and what a step has lately gained.

    An optimiser that never sees all rows at once leaves the loss unknown.
    """

    network: TensorNetwork
    loss: float = math.inf
    status: str = BUDGET
    gain: float = math.inf


# Yields the start, then the best fit so far after each step, for as long as it can go on.
Optimiser = Callable[[TensorNetwork, Objective], Iterator[Fit]]


def settle(
    optimiser: Optimiser, start: TensorNetwork, objective: Objective, steps: int, tolerance: float,
    rival: float = math.inf,
) -> Fit:  # fmt: skip
    """Take at most `steps`, until each gains no more than `tolerance` in the objective's unit.

    Stop too once the `rival` loss is out of reach.
    """
    for step, fit in enumerate(optimiser(start, objective)):
        slow = fit.gain != math.inf and not fit.gain > tolerance * objective.unit(fit.loss)
        if slow or fit.loss < objective.floor:
            fit = fit._replace(status=CONVERGED)
        hopeless = fit.loss - _WANING * fit.gain * (steps - step) > rival
        if fit.status != BUDGET or step >= steps or hopeless:
            break
    return fit._replace(status=EXACT) if objective.is_exact(fit.loss) else fit


def gains(window: int) -> Callable[[float], float]:
    """A function that takes loss after loss, and gives the mean gain of the last `window`."""
    losses = deque[float](maxlen=window + 1)

    def gain(loss: float) -> float:
        losses.append(loss)
        return (losses[0] - loss) / window if len(losses) > window else math.inf

    return gain


def best_of(*fits: Fit) -> Fit:
    """The fit with the lowest loss; the first of equals."""
    return min(fits, key=lambda fit: fit.loss)
