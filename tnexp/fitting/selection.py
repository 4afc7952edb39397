"""Choosing how to fit a table by the NLL of rows that the fit has not seen."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnexp.contraction.threads import spread
from tnexp.data.rows import Rows
from tnexp.fitting.policy import BLUR, STEPS, most_members, smoothed_cost
from tnexp.fitting.smoothed import Recipe
from tnexp.models.network import TensorNetwork
from tnexp.optimise.protocols import BUDGET, CONVERGED

VALIDATED = "stopped by validation"
_SMOOTHING = (1e-3, 300.0)


class Fold(NamedTuple):
    train: Rows
    valid: Rows


class Trial(NamedTuple):
    """A recipe's validation NLL at its best checkpoint, and its fit from there on the first fold.

    `status` says what ended its training there.
    """

    recipe: Recipe
    nll: float
    checkpoint: int
    network: TensorNetwork
    cost: float
    status: str


def try_recipe(recipe: Recipe, folds: Sequence[Fold], members: int, seed: int) -> Trial:
    """Train `members` fits on each fold side by side, until their average stops improving."""
    places = [(k, member) for k in range(len(folds)) for member in range(members)]
    courses = {
        place: recipe.checkpoints(folds[place[0]].train, np.random.default_rng([seed, *place]))
        for place in places
    }
    latest: dict[tuple[int, int], tuple[TensorNetwork, np.ndarray]] = {}

    def advance(place: tuple[int, int]) -> bool:
        if network := next(courses[place], None):
            latest[place] = network, network.log_prob(folds[place[0]].valid.codes)
        return network is not None

    best, history, status = None, [], BUDGET
    for checkpoint in range(len(STEPS)):
        if not any(spread(advance, places)):
            status = CONVERGED if checkpoint < len(STEPS) - 1 else BUDGET
            break
        loss = 0.0
        for k, (_, valid) in enumerate(folds):
            logs = np.logaddexp.reduce([latest[k, member][1] for member in range(members)])
            loss += valid.nll(logs - math.log(members)) * valid.total
        history.append(nll := loss / sum(valid.total for _, valid in folds))
        if best is None or nll < best.nll:
            best = Trial(recipe, nll, checkpoint, latest[0, 0][0], 0.0, status)
        # The first checkpoints may sit on a plateau. Later, stop at a rise or a negligible gain.
        if checkpoint >= 3 and history[-2] - nll < 2e-4 * abs(nll):
            status = VALIDATED
            break
    assert best is not None
    return best._replace(
        cost=len(places) * smoothed_cost(recipe.spec, folds[0].train, checkpoint),
        status=VALIDATED if best.checkpoint < len(history) - 1 else status,
    )


class Tuner:
    """A coordinate search over recipes. It keeps the best trial, and stops spending at `budget`."""

    def __init__(
        self, first: Recipe, folds: Sequence[Fold], budget: float, averaged: bool, seed: int
    ) -> None:
        self._folds, self._averaged, self._seed = folds, averaged, seed
        self.left, self._tried = budget, {first}
        self.best = self._run(first)

    def _members(self, recipe: Recipe) -> int:
        """Two members are enough to show what averaging does for a recipe."""
        return min(most_members(recipe.spec, self._folds[0].train.sizes), 1 + self._averaged)

    def _run(self, recipe: Recipe) -> Trial:
        trial = try_recipe(recipe, self._folds, self._members(recipe), self._seed)
        self.left -= trial.cost
        return trial

    def offer(self, recipe: Recipe) -> bool:
        """Try a recipe if it is new and affordable. True if it is the best so far."""
        fits, reach = len(self._folds) * self._members(recipe), max(3, self.best.checkpoint + 1)
        expected = fits * smoothed_cost(recipe.spec, self._folds[0].train, reach)
        if recipe in self._tried or expected > self.left:
            return False
        self._tried.add(recipe)
        trial = self._run(recipe)
        if better := trial.nll < self.best.nll:
            self.best = trial
        return better

    def among(self, field: str, values: Iterable[Any]) -> None:
        for value in values:
            self.offer(self.best.recipe._replace(**{field: value}))

    def _walk(self, moved: Callable[[Recipe, float], Recipe], factor: float) -> None:
        """Multiply by `factor` while that helps; if it never does, divide."""
        for step in (factor, 1 / factor):
            before = self.best
            while self.offer(moved(self.best.recipe, step)):
                pass
            if self.best is not before:
                return

    def smoothing(self) -> None:
        def moved(recipe: Recipe, step: float) -> Recipe:
            return recipe._replace(smoothing=float(np.clip(recipe.smoothing * step, *_SMOOTHING)))

        self._walk(moved, 1 / 4)

    def blur(self) -> None:
        """Try smoothing ordered columns across their neighbours, and then more or less of it."""

        def moved(recipe: Recipe, step: float) -> Recipe:
            width = recipe.blur * step or BLUR / max(1, 1 / step)
            return recipe._replace(blur=min(width, 4 * BLUR) * (width >= BLUR / 2))

        if self._folds[0].train.ordered:
            self._walk(moved, 2)

    def rank(self, highest: int) -> None:
        def moved(recipe: Recipe, step: float) -> Recipe:
            rank = min(highest, max(1, round(recipe.spec.rank * step)))
            return recipe._replace(spec=recipe.spec._replace(rank=rank))

        self._walk(moved, 2)
