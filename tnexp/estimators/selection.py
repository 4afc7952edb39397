"""Choosing how to fit a table by the NLL of rows that the fit has not seen."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tnexp.contraction.threads import spread
from tnexp.data.rows import Rows
from tnexp.models.chain import Chain
from tnexp.training import smoothed
from tnexp.training.fit import BUDGET, CONVERGED
from tnexp.training.model import Model

# An average of fits has at most this many members, this rank, and this many entries in its cores.
MAX_MEMBERS, MAX_RANK, MAX_ENTRIES = 20, 256, 2**24
VALIDATED = "stopped by validation"
_SMOOTHING = (1e-3, 300.0)


class Fold(NamedTuple):
    train: Rows
    valid: Rows


@dataclass(frozen=True)
class Recipe:
    """Everything that defines a smoothed fit, but for when it stops."""

    model: Model
    order: tuple[int, ...]
    smoothing: float = 1.0
    start: str = smoothed.STARTS[0]

    def members(self, sizes: Sequence[int]) -> int:
        """How many fits an average may hold. Only non-negative chains add up to their own kind."""
        room = min(MAX_RANK, math.sqrt(MAX_ENTRIES / sum(sizes))) // self.model.rank
        return int(np.clip(room, 1, MAX_MEMBERS)) if self.model.family.nonnegative else 1

    def train(self, rows: Rows, stage: int, rng: np.random.Generator) -> Chain:
        """The chain after `stage`, on `rows` in the table's own column order."""
        course = smoothed.stages(
            self.model, rows.reordered(self.order), self.smoothing, self.start, rng
        )
        for reached, chain in enumerate(course):  # noqa: B007
            if reached == stage:
                break
        return chain


class Trial(NamedTuple):
    """A recipe's validation NLL at its best stage, and its chain from there on the first fold.

    `status` says what ended its training there.
    """

    recipe: Recipe
    nll: float
    stage: int
    chain: Chain
    cost: float
    status: str


def try_recipe(recipe: Recipe, folds: Sequence[Fold], members: int, seed: int) -> Trial:
    """Train `members` fits on each fold side by side, until their average stops improving."""
    courses, valid = [], [fold.valid.reordered(recipe.order) for fold in folds]
    for k, fold in enumerate(folds):
        train = fold.train.reordered(recipe.order)
        for member in range(members):
            rng = np.random.default_rng([seed, k, member])
            course = smoothed.stages(recipe.model, train, recipe.smoothing, recipe.start, rng)
            courses.append((course, valid[k]))
    latest: dict[int, tuple[Chain, np.ndarray]] = {}

    def advance(k: int) -> bool:
        course, rows = courses[k]
        if (chain := next(course, None)) is not None:
            latest[k] = chain, chain.log_prob(rows.codes)
        return chain is not None

    best, history, status = None, [], BUDGET
    for stage in range(len(smoothed.STEPS)):
        if not any(spread(advance, range(len(courses)))):
            status = CONVERGED if stage < len(smoothed.STEPS) - 1 else BUDGET
            break
        loss = 0.0
        for k, rows in enumerate(valid):
            logs = np.logaddexp.reduce([latest[k * members + m][1] for m in range(members)])
            loss += rows.nll(logs - math.log(members)) * rows.total
        history.append(nll := loss / sum(rows.total for rows in valid))
        if best is None or nll < best.nll:
            best = Trial(recipe, nll, stage, latest[0][0], 0.0, status)
        # The first stages may sit on a plateau. Later, stop at a rise or a negligible gain.
        if stage >= 3 and history[-2] - nll < 2e-4 * abs(nll):
            status = VALIDATED
            break
    assert best is not None
    return best._replace(
        cost=len(courses) * cost_of(recipe, folds[0].train, stage),
        status=VALIDATED if best.stage < len(history) - 1 else status,
    )


def cost_of(recipe: Recipe, rows: Rows, stage: int) -> float:
    """The estimated seconds for one fit."""
    return recipe.model.step_cost(rows) * smoothed.passes(recipe.model, rows, stage) + 1e-4 * len(
        rows.sizes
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
        return min(2, recipe.members(self._folds[0].train.sizes)) if self._averaged else 1

    def _run(self, recipe: Recipe) -> Trial:
        trial = try_recipe(recipe, self._folds, self._members(recipe), self._seed)
        self.left -= trial.cost
        return trial

    def offer(self, recipe: Recipe) -> bool:
        """Try a recipe if it is new and affordable. True if it is the best so far."""
        fits = len(self._folds) * self._members(recipe)
        expected = fits * cost_of(recipe, self._folds[0].train, max(3, self.best.stage + 1))
        if recipe in self._tried or expected > self.left:
            return False
        self._tried.add(recipe)
        trial = self._run(recipe)
        if better := trial.nll < self.best.nll:
            self.best = trial
        return better

    def among(self, field: str, values: Iterable[object]) -> None:
        for value in values:
            self.offer(replace(self.best.recipe, **{field: value}))  # type: ignore[arg-type]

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
            return replace(recipe, smoothing=float(np.clip(recipe.smoothing * step, *_SMOOTHING)))

        self._walk(moved, 1 / 4)

    def rank(self, highest: int) -> None:
        def moved(recipe: Recipe, step: float) -> Recipe:
            rank = min(highest, max(1, round(recipe.model.rank * step)))
            return replace(recipe, model=recipe.model._replace(rank=rank))

        self._walk(moved, 2)
