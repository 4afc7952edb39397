"""The fit that generalises: its folds, its budget, and the final fit to all rows."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnexp.contraction.threads import spread
from tnexp.data.splits import deal, weighted
from tnexp.fitting import policy
from tnexp.fitting.choices import choose
from tnexp.fitting.correlations import with_correlations
from tnexp.fitting.costs import entries, member_cost, smoothed_cost
from tnexp.fitting.selection import Fold, Study, judged
from tnexp.fitting.settings import FitOptions
from tnexp.fitting.smoothed import Recipe, at
from tnexp.fitting.teams import Teams
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import STAR

# Is told the work done and all the work expected, in estimated seconds.
Progress = Callable[[float, float], None]


def folds_of(data: Teams, rng: np.random.Generator) -> list[Fold]:
    """Five folds of a small table, fewer of a larger one, and one of a sample of a huge one."""
    if (rows := data.rows).total < policy.FOLDS:  # nothing can be spared
        return [Fold(data, rows)]
    if len(rows) > (most := policy.selection_rows(rows)):
        rows = weighted(rows, deal(rows, [most, len(rows) - most], rng)[0])
    parts = [part for part in deal(rows, [1] * policy.FOLDS, rng) if 0 < part.sum() < rows.total]
    folds = [
        Fold(Teams(weighted(rows, rows.weights - part), rng), weighted(rows, part))
        for part in parts[: policy.folds_used(rows)]
    ]
    return folds or [Fold(data, data.rows)]


def fit_validated(
    data: Teams, folds: Sequence[Fold], options: FitOptions, rng: np.random.Generator,
    progress: Progress = lambda *_: None,
) -> tuple[Mixture, dict[str, Any]]:  # fmt: skip
    """Choose recipes on `folds`, and fit them to `data`. Also returns facts about that."""
    budget, train = policy.validated_seconds(data.rows, options.effort), folds[0].train
    final, done, expected = budget * policy.FINAL_SHARE, 0.0, budget

    def spend(cost: float) -> None:
        nonlocal done
        progress(done := done + cost, max(expected, done))

    def members(recipe: Recipe, checkpoint: int, rows: Teams = train) -> float:
        most = policy.most_members(recipe.spec, data.rows.sizes, options, entries(recipe, train))
        return min(most, max(min(most, 2), final / member_cost(recipe, rows, checkpoint)))

    study = Study(
        folds, int(rng.integers(2**63)), budget - final, members, spend, *policy.strictness(options)
    )
    chosen, nll = choose(study, data.rows, options, rng)
    # More rows than the folds had can take more training, and what the search left is for that.
    later = round(np.log(max(1, len(data.rows) / len(train.rows) / 1.3)) / np.log(2.5))
    orders, final = [], max(final, budget - done)
    for recipe, checkpoint, _, share in chosen:
        enough = min(members(recipe, 0, data), policy.ENOUGH_MEMBERS)
        for _ in range(min(later, len(policy.ROUNDS) - 1 - checkpoint)):
            checkpoint += enough * member_cost(recipe, data, checkpoint + 1) <= final
        if (most := members(recipe, checkpoint, data)) > 1 and recipe.spec.rank > 1:
            count = max(1, int(share * most + 0.5 * (len(chosen) > 1)))
            teams = math.ceil(count / recipe.team)
            orders.append(Order(recipe._replace(team=count // teams), checkpoint, share, teams))
        else:
            starts = restarts(recipe, data, checkpoint, share * final)
            orders.append(Order(recipe._replace(team=1), checkpoint, share, 0, starts))
    expected = done + sum(order.fits * order.cost(data) for order in orders)
    mixture, best = refit(orders, data, rng, spend), chosen[0].recipe
    mixture = with_correlations(mixture, data.rows, rng)
    facts = {"smoothing": best.smoothing, "method": best.method(data.rows).value}
    if folds[0].valid is train.rows:
        return mixture, facts | {"status": "not validated: too few rows to set any aside"}
    return mixture, facts | {"valid_nll": nll, "status": chosen[0].status}


def restarts(recipe: Recipe, data: Teams, checkpoint: int, seconds: float) -> int:
    """How many starts a network on its own gets."""
    most = policy.STAR_RESTARTS if recipe.shape == STAR else policy.RESTARTS
    return int(np.clip(seconds / smoothed_cost(recipe, data, checkpoint), 1, most))


class Order(NamedTuple):
    """A part of the final mixture: so many `teams`, or without any the closest of some `starts`."""

    recipe: Recipe
    checkpoint: int
    share: float
    teams: int
    starts: int = 0

    @property
    def fits(self) -> int:
        return self.teams * self.recipe.team + self.starts

    def cost(self, data: Teams) -> float:
        return (member_cost if self.teams else smoothed_cost)(self.recipe, data, self.checkpoint)


def refit(
    orders: Sequence[Order], data: Teams, rng: np.random.Generator,
    spend: Callable[[float], None] = lambda _: None,
) -> Mixture:  # fmt: skip
    # Members of different teams come first, so that no two cores look for the same classes.
    jobs = [(order, k) for order in orders for k in range(order.fits)]
    jobs.sort(key=lambda job: job[1] % job[0].recipe.team)
    children = dict(zip(jobs, rng.spawn(len(jobs)), strict=True))

    def train(job: tuple[Order, int]) -> TensorNetwork:
        order, member = job[0], job[1] if job[0].teams else None
        network = at(data.course(order.recipe, member, children[job]), order.checkpoint)
        spend(order.cost(data))
        return network

    fits, members, weights = dict(zip(jobs, spread(train, jobs), strict=True)), [], []
    for order in orders:
        own, shares = [fits[order, k] for k in range(order.fits)], [1.0]
        if order.teams:
            shares = [data.share(order.recipe.team, k) for k in range(order.fits)]
        elif order.fits > 1:
            some = Fold(data, data.rows.sample(policy.selection_rows(data.rows)))
            own = [min(own, key=lambda network: some.valid.nll(judged(some.scored(network))))]
        members += own
        weights += [order.share * share / sum(shares) for share in shares]
    return Mixture(members, weights)
