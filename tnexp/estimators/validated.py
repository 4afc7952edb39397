"""The fit that generalises: what is searched, in which order, and the final fit to all rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from tnexp.contraction.threads import spread
from tnexp.data.rows import Rows
from tnexp.data.splits import deal, weighted
from tnexp.errors import InputError
from tnexp.estimators.ordering import candidate_orders
from tnexp.estimators.selection import MAX_ENTRIES, MAX_RANK, Fold, Recipe, Trial, Tuner, cost_of
from tnexp.models.chain import Chain, average
from tnexp.models.families import family_named
from tnexp.training.methods import method_for
from tnexp.training.model import Model

FOLDS = 5
# The estimated CPU seconds that choosing may take on a table of up to 25,000 cells.
_BUDGET = 11.0
# Choices are made on at most about this many cells.
_SELECTION_CELLS = 3_000_000


@dataclass(frozen=True)
class FitOptions:
    """None leaves a choice to validation. `effort` scales the work spent on choosing."""

    model: str | None = None
    rank: int | None = None
    purification: int = 2
    plain: bool = False
    seed: int = 0
    effort: float = 1.0

    def __post_init__(self) -> None:
        if self.model is not None:
            family_named(self.model)
        for name, value in (
            ("rank", 1 if self.rank is None else self.rank),
            ("purification", self.purification),
        ):
            if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
                raise InputError(f"the {name} must be a whole number, 1 or more, not {value!r}")
        if not 0 < self.effort < math.inf:
            raise InputError(f"the effort must be above 0, not {self.effort!r}")

    def with_defaults(self, name: str, rank: int) -> Model:
        return Model.of(self.model or name, int(self.rank or rank), int(self.purification))


def folds_of(rows: Rows, rng: np.random.Generator) -> list[Fold]:
    """Five folds of a small table, fewer of a larger one, and one of a sample of a huge one."""
    if rows.total < FOLDS:  # nothing can be spared
        return [Fold(rows, rows)]
    most = max(5000, _SELECTION_CELLS // len(rows.sizes))
    if len(rows) > most:
        rows = weighted(rows, deal(rows, [most, len(rows) - most], rng)[0])
    used = int(np.clip(round(125_000 / rows.codes.size), 1, FOLDS))
    parts = [part for part in deal(rows, [1] * FOLDS, rng) if 0 < part.sum() < rows.total][:used]
    folds = [Fold(weighted(rows, rows.weights - part), weighted(rows, part)) for part in parts]
    return folds or [Fold(rows, rows)]


def highest_rank(rows: Rows) -> int:
    """Beyond this, a rank adds nothing or is too large to choose unasked."""
    useful = Model("hmm", MAX_RANK).capped(rows.sizes).rank
    return max(1, min(useful, int(math.sqrt(MAX_ENTRIES / sum(rows.sizes)))))


def choose(
    rows: Rows, folds: Sequence[Fold], options: FitOptions, budget: float, rng: np.random.Generator
) -> Trial:
    """The best trial of a search over the choices that `options` leaves open."""
    highest = highest_rank(rows)
    orders = candidate_orders(rows if len(folds) > 1 else folds[0].train, rng)
    first = Recipe(options.with_defaults("hmm", min(8, highest)).capped(rows.sizes), orders[0])
    # With one fold the table is large, and averaging does much the same for every recipe.
    averaged, seed = options.rank is None and len(folds) > 1, int(rng.integers(2**63))

    def refine(tuner: Tuner) -> None:
        for _ in range(2):
            tuner.smoothing()
            if options.model is None and tuner.best.recipe.model.family.nonnegative:
                rank = tuner.best.recipe.model.rank
                tuner.among("model", [Model("mps_pos", rank), Model("hmm", rank)])
            if options.rank is None:
                tuner.rank(highest)

    tuner = Tuner(first, folds, budget, averaged, seed)
    tuner.among("order", orders)
    rivals, born = [], replace(tuner.best.recipe, model=first.model._replace(name="bm_complex"))
    # A Born machine is pursued, with half of the budget, if it beats the HMM of its own rank.
    if options.model is None and len(folds) * cost_of(born, folds[0].train, 4) < budget / 4:
        rival = Tuner(born, folds, budget / 2, averaged, seed)
        if rival.best.nll < tuner.best.nll:
            refine(rival)
            rivals.append(rival.best)
        tuner.left -= budget / 2 - rival.left
    if first.model.family.nonnegative:
        # The Markov-like start needs a state for each label, and may want another order.
        rank = first.model.rank if options.rank else min(highest, 2 * int(np.median(rows.sizes)))
        for order in orders[:2]:
            tuner.offer(Recipe(first.model._replace(rank=rank), order, 0.5, "symbols"))
    refine(tuner)
    return min([tuner.best, *rivals], key=lambda trial: trial.nll)


def fit_validated(
    rows: Rows, folds: Sequence[Fold], options: FitOptions, rng: np.random.Generator
) -> tuple[Chain, Sequence[int], dict[str, Any]]:
    """Choose a recipe on `folds`, and fit it to `rows`. Returns the chain, its order, and facts."""
    budget = _BUDGET * options.effort * max(1.0, folds[0].train.codes.size / 25_000) ** 0.4
    recipe, nll, stage, chain, _, status = choose(rows, folds, options, budget, rng)
    # A Born machine that was validated on these very rows has nothing to gain from a second fit.
    if recipe.model.family.nonnegative or folds[0].train is not rows:
        chain = refit(recipe, stage, rows, budget / 2, options.rank is None, rng)
    facts = {"smoothing": recipe.smoothing, "method": method_for(recipe.model, rows).value}
    if folds[0].valid is folds[0].train:
        return (
            chain,
            recipe.order,
            facts | {"status": "not validated: too few rows to set any aside"},
        )
    return chain, recipe.order, facts | {"valid_nll": nll, "status": status}


def refit(
    recipe: Recipe, stage: int, rows: Rows, budget: float, averaged: bool, rng: np.random.Generator
) -> Chain:
    """Fit `rows` from several starts, as the budget allows: their average, or else the best one."""
    most = recipe.members(rows.sizes) if averaged and recipe.model.family.nonnegative else 4
    count = int(np.clip(budget / cost_of(recipe, rows, stage), 1, most))
    chains = spread(lambda child: recipe.train(rows, stage, child), rng.spawn(count))
    if averaged and recipe.model.family.nonnegative and recipe.model.rank > 1:
        return average(chains)
    codes = rows.codes[:, recipe.order]
    return min(chains, key=lambda chain: rows.nll(chain.log_prob(codes)))
