"""The search for one model at one rank: starts, warm starts, kicks, and a last polish.

The optimisers find the nearest optimum; which one that is matters more than how fast they get
there. Each of a model's parents is a starting point and also a candidate as it is, so no result
is worse than a parent's.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tnexp.fitting import moves
from tnexp.fitting.policy import optimiser_for
from tnexp.fitting.settings import Budget
from tnexp.fitting.spec import Spec
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import Topology
from tnexp.optimise.objectives import NLL
from tnexp.optimise.protocols import EXACT, Fit, Optimiser, best_of, settle

# After a kick, this many steps follow reweighted rows before the true ones take over.
_RESAMPLED_STEPS = 12


def explore(
    spec: Spec, objective: NLL, parents: Sequence[TensorNetwork], budget: Budget,
    rng: np.random.Generator, optimiser: Optimiser | None = None,
    starts: Iterator[TensorNetwork] | None = None, topology: Topology | None = None,
) -> Fit:  # fmt: skip
    """Screen each start, kick the best, and polish it. Given `starts` are the only ones tried."""
    optimiser, share = optimiser or optimiser_for(spec.family), budget.share(spec.rank)
    kicks = 0 if starts else round(budget.kicks * share)

    def drawn() -> Iterator[TensorNetwork]:
        blank = spec.blank(objective.rows.sizes, topology)
        for parent in parents:
            for _ in range(budget.growths):
                yield moves.grown(parent, blank, rng)
        least = 0 if parents and budget.growths else 1
        for _ in range(max(least, round(budget.starts * share))):
            yield moves.random_start(blank, objective, rng)

    def screened(start: TensorNetwork, rival: float = math.inf) -> Fit:
        return settle(optimiser, start, objective, budget.screen, budget.tolerance, rival)

    tried = starts or drawn()
    best = screened(next(tried))
    while not objective.is_exact(best.loss) and (start := next(tried, None)):
        best = best_of(best, screened(start, best.loss))

    current = best
    for _ in range(kicks):
        if objective.is_exact(best.loss):
            break
        start, other = moves.kicked(current.network, rng), moves.resampled(objective, rng)
        good = best.loss + budget.slack * objective.unit(best.loss)
        fit = screened(settle(optimiser, start, other, _RESAMPLED_STEPS, 0.0).network, good)
        if fit.loss < good:
            current, best = fit, best_of(best, fit)
    polished = settle(optimiser, best.network, objective, budget.polish, budget.tolerance / 100)
    return best_of(polished, best)


def search(
    spec: Spec, objective: NLL, parents: Sequence[TensorNetwork], budget: Budget,
    rng: np.random.Generator, attempt: Callable[..., Fit] = explore,
) -> Fit:  # fmt: skip
    """The best of `attempt`, which takes the same arguments, and of the parents as they are."""
    sizes, inherited = objective.rows.sizes, []
    for parent in parents:
        if objective.is_exact(loss := objective.loss(parent)):
            same = parent.embedded(spec._replace(rank=1).blank(sizes, parent.topology))
            return Fit(same, loss, f"{EXACT}, embedded from a smaller model")
        status = f"no gain on {parent.family.name}, rank {parent.rank}"
        inherited.append(Fit(parent, loss, status))
    # The likeliest winner goes first, so that the others can be dropped sooner.
    parents = [fit.network for fit in sorted(inherited, key=lambda fit: fit.loss)]
    fit = best_of(own := attempt(spec, objective, parents, budget, rng), *inherited)
    if fit is own:
        return own
    return fit._replace(network=fit.network.embedded(spec.blank(sizes, fit.network.topology)))
