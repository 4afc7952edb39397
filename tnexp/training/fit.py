"""The result of every optimiser."""

from typing import NamedTuple

from tnexp.models.chain import Chain

CONVERGED, BUDGET, STALLED, EXACT = "converged", "step budget", "stalled", "exact"


class Fit(NamedTuple):
    """A chain, its loss in nats, and why its optimiser stopped."""

    chain: Chain
    loss: float
    status: str


def best_of(*fits: Fit) -> Fit:
    """The fit with the lowest loss; the first of equals."""
    return min(fits, key=lambda fit: fit.loss)
