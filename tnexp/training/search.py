"""The search for one model at one rank: starts, warm starts, kicks, and a last polish.

The optimisers find the nearest optimum; which one that is matters more than how fast they get
there. Each of a model's parents is a starting point and also a candidate as it is, so no result
is worse than a parent's.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tnexp.errors import InputError
from tnexp.models.chain import Chain
from tnexp.training import moves, nmf
from tnexp.training.em import em
from tnexp.training.fit import EXACT, Fit, best_of
from tnexp.training.lbfgs import lbfgs
from tnexp.training.model import Model
from tnexp.training.pursuit import pursue
from tnexp.training.target import Target

Optimiser = Callable[[Chain, Target, int, float], Fit]
# After a kick, this many steps follow reweighted rows before the true ones take over.
_RESAMPLED_STEPS = 12


@dataclass(frozen=True)
class Budget:
    """How long to search. A step is one evaluation of the loss and its gradient.

    starts     random starting points
    growths    starting points made from each parent
    kicks      attempts to improve the best so far by disturbing it and its rows' weights
    screen     steps for each of those
    polish     steps for the winner
    tolerance  screening stops when a step gains less: nats, or for a tensor a share of the KL
    slack      the next kick may start from a fit this much worse than the best; same unit
    taper      above this rank, starts and kicks fall as (taper / rank)²; 0 keeps them
    retries    further whole searches for a tensor whose KL is below `near` but not exact;
               there, local optima differ by decades
    pursuits   stretches of `pursuit.pursue` for such a tensor; the k-th needs a KL below near / k
    """

    starts: int = 4
    growths: int = 1
    kicks: int = 8
    screen: int = 100
    polish: int = 400
    tolerance: float = 1e-4
    slack: float = 0.02
    taper: int = 0
    retries: int = 0
    near: float = 1e-3
    pursuits: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value < math.inf:
                raise InputError(f"{name} must be 0 or more, not {value}")

    def share(self, rank: int) -> float:
        return min(1.0, (self.taper / rank) ** 2) if self.taper else 1.0

    def steps(self, rank: int) -> float:
        """About how many steps a search takes."""
        tries = 2 * self.growths + (self.starts + self.kicks) * self.share(rank)
        return tries * self.screen + self.polish


def search(
    model: Model, target: Target, parents: Sequence[Chain], budget: Budget, rng: np.random.Generator
) -> Fit:
    """The best chain found for `model`, given the fitted chains of its parents."""
    family = model.family
    bonds = family.bonds(target.sizes, model.rank, model.purification)
    inherited = []
    for parent in parents:
        loss = target.loss(parent)
        if target.is_exact(loss):
            chain = parent.embedded(family, parent.bonds, model.purification)
            return Fit(chain, loss, f"{EXACT}, embedded from a smaller model")
        chain = parent.embedded(family, bonds, model.purification)
        inherited.append(Fit(chain, loss, f"no gain on {parent.family.name}, rank {parent.rank}"))

    fit = _attempt(model, target, parents, budget, rng)
    for _ in range(budget.retries):
        if target.tensor is None or target.is_exact(fit.loss) or fit.loss > budget.near:
            break
        fit = best_of(fit, _attempt(model, target, parents, budget, rng))
    if target.tensor is not None and family.squared and target.tensor.all():
        how = budget.pursuits, budget.near, budget.polish, budget.tolerance
        fit = pursue(fit, target, *how, rng)
    return best_of(fit, *inherited)


def _attempt(
    model: Model, target: Target, parents: Sequence[Chain], budget: Budget, rng: np.random.Generator
) -> Fit:
    """One whole search, with the optimiser that suits the model and the target."""
    sizes = target.sizes
    if (
        target.tensor is not None
        and model.name != "hmm"
        and model.rank >= max(nmf.full_bonds(sizes))
    ):
        chain = _whole(target.tensor, model)
        return Fit(chain, target.loss(chain), f"{EXACT}, at full rank")
    dense = model.name == "mps_pos" and target.tensor is not None
    if dense and (bond := nmf.only_limited_bond(sizes, model.rank)):
        matrix = Target.of_tensor(target.weights.reshape(math.prod(sizes[:bond]), -1))
        pairs = [nmf.folded(parent, bond) for parent in parents]
        fit = _explore(model, matrix, pairs, budget, rng, nmf.nmf)
        return fit._replace(chain=nmf.unfolded(fit.chain, sizes, bond))
    return _explore(model, target, parents, budget, rng, em if model.family.nonnegative else lbfgs)


def _whole(tensor: np.ndarray, model: Model) -> Chain:
    """The tensor itself as a chain: one core holds it, and the others copy their symbols."""
    family, bond = model.family, int(np.argmax(nmf.full_bonds(tensor.shape)))
    matrix = (np.sqrt(tensor) if family.squared else tensor).reshape(
        math.prod(tensor.shape[:bond]), -1
    )
    left, right = (
        (np.eye(len(matrix)), matrix)
        if len(matrix) <= matrix.shape[1]
        else (matrix, np.eye(matrix.shape[1]))
    )
    chain = nmf.unfolded(Chain(family, [left, right]), tensor.shape, bond)
    return chain.embedded(family, chain.bonds, model.purification)


def _explore(
    model: Model,
    target: Target,
    parents: Sequence[Chain],
    budget: Budget,
    rng: np.random.Generator,
    optimise: Optimiser,
) -> Fit:
    family, share = model.family, budget.share(model.rank)
    bonds = family.bonds(target.sizes, model.rank, model.purification)

    def starts() -> Iterator[Chain]:
        if family.name == "mps_real":  # must stay positive, so it cannot be drawn at random
            yield from moves.truncations(family, target, bonds, max(1, budget.starts))
            return
        for parent in parents:
            for _ in range(budget.growths):
                yield moves.grown(parent, family, bonds, model.purification, rng)
        least = 0 if parents and budget.growths else 1
        for _ in range(max(least, round(budget.starts * share))):
            yield moves.random_chain(family, target, bonds, model.purification, rng)

    fits = (optimise(start, target, budget.screen, budget.tolerance) for start in starts())
    best = next(fits)
    while not target.is_exact(best.loss) and (fit := next(fits, None)):
        best = best_of(best, fit)

    current = best
    kicks = 0 if model.rank == 1 or family.name == "mps_real" else round(budget.kicks * share)
    for _ in range(kicks):
        if target.is_exact(best.loss):
            break
        start = moves.kicked(current.chain, rng)
        start = optimise(start, moves.resampled(target, rng), _RESAMPLED_STEPS, 0.0).chain
        fit = optimise(start, target, budget.screen, budget.tolerance)
        if fit.loss < best.loss + budget.slack * target.unit(best.loss):
            current, best = fit, best_of(best, fit)
    return best_of(optimise(best.chain, target, budget.polish, budget.tolerance / 100), best)
