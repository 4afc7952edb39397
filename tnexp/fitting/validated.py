"""The fit that generalises: what is searched, in which order, and the final fit to all rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tnexp.contraction.threads import spread
from tnexp.data.rows import Rows
from tnexp.data.splits import deal, weighted
from tnexp.fitting import policy
from tnexp.fitting.selection import Fold, Trial, Tuner
from tnexp.fitting.settings import FitOptions
from tnexp.fitting.smoothed import Recipe
from tnexp.fitting.spec import Spec
from tnexp.models.mixture import Mixture
from tnexp.structure.orders import candidate_chains


def folds_of(rows: Rows, rng: np.random.Generator) -> list[Fold]:
    """Five folds of a small table, fewer of a larger one, and one of a sample of a huge one."""
    if rows.total < policy.FOLDS:  # nothing can be spared
        return [Fold(rows, rows)]
    if len(rows) > (most := policy.selection_rows(rows)):
        rows = weighted(rows, deal(rows, [most, len(rows) - most], rng)[0])
    parts = [part for part in deal(rows, [1] * policy.FOLDS, rng) if 0 < part.sum() < rows.total]
    parts = parts[: policy.folds_used(rows)]
    folds = [Fold(weighted(rows, rows.weights - part), weighted(rows, part)) for part in parts]
    return folds or [Fold(rows, rows)]


def choose(
    rows: Rows, folds: Sequence[Fold], options: FitOptions, budget: float, rng: np.random.Generator
) -> Trial:
    """The best trial of a search over the choices that `options` leaves open."""
    name, rank = policy.FIRST_TRIED
    highest = Spec(name, policy.highest_rank(rows.sizes)).capped(rows.sizes).rank
    chains = candidate_chains(rows if len(folds) > 1 else folds[0].train, rng)
    first = options.with_defaults(name, min(rank, highest)).capped(rows.sizes)
    # With one fold the table is large, and averaging does much the same for every recipe.
    averaged, seed = options.rank is None and len(folds) > 1, int(rng.integers(2**63))

    def refine(tuner: Tuner) -> None:
        for _ in range(2):
            tuner.blur()
            tuner.smoothing()
            if options.model is None and (spec := tuner.best.recipe.spec).family.nonnegative:
                tuner.among("spec", [spec._replace(name=name) for name in policy.NONNEGATIVE])
            if options.rank is None:
                tuner.rank(highest)

    tuner = Tuner(Recipe(first, chains[0]), folds, budget, averaged, seed)
    tuner.among("topology", chains)
    rivals, born = [], first._replace(name=policy.RIVAL)
    # A Born machine is pursued, with half of the budget, if it beats the HMM of its own rank.
    affordable = len(folds) * policy.smoothed_cost(born, folds[0].train, 4) < budget / 4
    if options.model is None and affordable:
        rival = Tuner(tuner.best.recipe._replace(spec=born), folds, budget / 2, averaged, seed)
        if rival.best.nll < tuner.best.nll:
            refine(rival)
            rivals.append(rival.best)
        tuner.left -= budget / 2 - rival.left
    if first.family.nonnegative:
        # The Markov-like start needs a state for each label, and may want another order.
        rank = first.rank if options.rank else min(highest, 2 * int(np.median(rows.sizes)))
        for chain in chains[:2]:
            tuner.offer(Recipe(first._replace(rank=rank), chain, 0.5, "symbols"))
    refine(tuner)
    return min([tuner.best, *rivals], key=lambda trial: trial.nll)


def fit_validated(
    rows: Rows, folds: Sequence[Fold], options: FitOptions, rng: np.random.Generator
) -> tuple[Mixture, dict[str, Any]]:
    """Choose a recipe on `folds`, and fit it to `rows`. Also returns facts about that."""
    budget = policy.selection_seconds(folds[0].train, options.effort)
    recipe, nll, checkpoint, network, _, status = choose(rows, folds, options, budget, rng)
    family, mixture = recipe.spec.family, Mixture.of(network)
    # A Born machine that was validated on these very rows has nothing to gain from a second fit.
    if family.nonnegative or folds[0].train is not rows:
        mixture = refit(recipe, checkpoint, rows, budget / 2, options.rank is None, rng)
    facts = {"smoothing": recipe.smoothing, "method": policy.method_for(family, rows).value}
    if folds[0].valid is folds[0].train:
        return mixture, facts | {"status": "not validated: too few rows to set any aside"}
    return mixture, facts | {"valid_nll": nll, "status": status}


def refit(
    recipe: Recipe, checkpoint: int, rows: Rows, budget: float, averaged: bool,
    rng: np.random.Generator,
) -> Mixture:  # fmt: skip
    """Fit `rows` from several starts, as the budget allows: their average, or else the best one."""
    spec, averaged = recipe.spec, averaged and recipe.spec.family.nonnegative
    most = policy.most_members(spec, rows.sizes) if averaged else 4
    count = int(np.clip(budget / policy.smoothed_cost(spec, rows, checkpoint), 1, most))
    fits = spread(lambda child: recipe.train(rows, checkpoint, child), rng.spawn(count))
    if averaged and fits[0].rank > 1:
        return Mixture.of(*fits)
    return Mixture.of(min(fits, key=lambda network: rows.nll(network.log_prob(rows.codes))))
