"""Choosing how to fit a table by the NLL of rows that the fit has not seen."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tnexp.contraction.threads import spread
from tnexp.data.rows import Rows, mean_nll
from tnexp.fitting import policy
from tnexp.fitting.costs import entries, member_cost, smoothed_cost
from tnexp.fitting.policy import BLUR, FOCUS, STEPS
from tnexp.fitting.smoothed import Recipe
from tnexp.fitting.teams import Teams
from tnexp.models.network import TensorNetwork
from tnexp.optimise.protocols import BUDGET, CONVERGED

VALIDATED = "stopped by validation"
_SMOOTHING = (1e-3, 300.0)
# All later checkpoints together seldom gain this many times as much as the last one did.
_CATCHING_UP = 5


class Fold(NamedTuple):
    train: Teams
    valid: Rows

    def scored(self, network: TensorNetwork) -> np.ndarray:
        """(1, row): log P of the validation rows. With targets, a second row leaves those out."""
        views = [self.valid.codes, *[self.valid.untargeted() for _ in self.valid.targets[:1]]]
        return network.log_prob(np.concatenate(views)).reshape(len(views), -1)


def judged(logs: np.ndarray) -> np.ndarray:
    """From `Fold.scored`, along the last two axes, to what validation goes by."""
    return logs[..., 0, :] - (1 - policy.JOINT_SHARE) * logs[..., 1:, :].sum(axis=-2)


class Trial(NamedTuple):
    """A recipe at its best checkpoint.

    forecast  the validation NLL to expect of as many members as can be afforded
    logs      the log-probability of each fold's validation rows, one fold after another; with
              targets, mostly theirs given the rest
    joint     the NLL of the whole rows
    network   its first fit on the first fold
    status    what ended its training there
    """

    recipe: Recipe
    forecast: float
    logs: np.ndarray
    joint: float
    checkpoint: int
    network: TensorNetwork
    status: str


@dataclass
class Study:
    """Trials on the same folds, and what they have cost.

    members  how many a recipe's mixture could have, if each is trained up to a checkpoint
    spend    is told each cost as it arises
    thrift   the share of the NLL that a fit of twice the size must gain
    earliest the first checkpoint at which a fit may stop
    room     the most entries in all fits of one trial
    longest  what a trial may cost for each member of a team; by default, a share of `left`
    """

    folds: Sequence[Fold]
    seed: int
    left: float = math.inf
    members: Callable[[Recipe, int], float] = lambda *_: 1
    spend: Callable[[float], None] = lambda _: None
    thrift: float = 0.0
    earliest: int = 0
    room: float = policy.TRIAL_ENTRIES
    longest: float = 0.0

    def __post_init__(self) -> None:
        self.trials: dict[Recipe, Trial] = {}
        self.longest = self.longest or self.left / policy.FEWEST_TRIALS
        self.weights = np.concatenate([valid.weights for _, valid in self.folds])

    @contextmanager
    def keeping(self, seconds: float) -> Iterator[None]:
        """The enclosed work may not spend this much of the budget."""
        self.left -= seconds
        yield
        self.left += seconds

    def _tried(self, recipe: Recipe) -> Sequence[int | None]:
        """Two teams are enough to show what averaging does for a recipe."""
        return range(2 * recipe.team) if self.members(recipe, 0) > 1 else [None]

    def cost(self, recipe: Recipe, checkpoint: int) -> float:
        """Validation adds a little. Trees and classes are kept from trial to trial."""
        fits, seen = len(self._tried(recipe)), {(r.team, r.topology) for r in self.trials}
        new = fits > 1 and (recipe.team, recipe.topology) not in seen
        each = (member_cost if new else smoothed_cost)(recipe, self.folds[0].train, checkpoint)
        return 1.15 * len(self.folds) * fits * each

    def affords(self, recipe: Recipe, checkpoint: int, share: float = 1.0) -> bool:
        size = len(self.folds) * len(self._tried(recipe)) * entries(recipe, self.folds[0].train)
        most = max(self.cost(recipe, 2), self.longest * recipe.team)
        return size <= self.room and min(most, self.cost(recipe, checkpoint)) <= share * self.left

    def _of_teams(self, recipe: Recipe, fold: Fold, logs: Sequence[np.ndarray]) -> np.ndarray:
        """Each team's `scored`, from each member's."""
        shares = np.log([fold.train.share(recipe.team, member) for member in range(len(logs))])
        weighted = (logs + shares[:, None, None]).reshape(-1, recipe.team, *logs[0].shape)
        return np.asarray(np.logaddexp.reduce(weighted, axis=1))

    def run(self, recipe: Recipe, rival: float = math.inf) -> Trial:
        """Train its members on each fold side by side, while they may still beat the `rival`."""
        folds, members = self.folds, self._tried(recipe)
        places = [(k, member) for member in members for k in range(len(folds))]
        courses = {
            (k, m): folds[k].train.course(recipe, m, np.random.default_rng([self.seed, k, m or 0]))
            for k, m in places
        }
        latest: dict[tuple[int, int | None], tuple[TensorNetwork, np.ndarray]] = {}

        def advance(place: tuple[int, int | None]) -> bool:
            if network := next(courses[place], None):
                latest[place] = network, folds[place[0]].scored(network)
            return network is not None

        size = entries(recipe, folds[0].train)
        best, history, status, paid = None, [], BUDGET, 0.0
        for checkpoint in range(len(STEPS)):
            if not any(spread(advance, places)):
                status = CONVERGED if checkpoint < len(STEPS) - 1 else BUDGET
                break
            self.spend(cost := self.cost(recipe, checkpoint) - paid)
            self.left, paid = self.left - cost, paid + cost
            scored = ([latest[k, member][1] for member in members] for k in range(len(folds)))
            each = np.dstack(
                [self._of_teams(recipe, *pair) for pair in zip(folds, scored, strict=True)]
            )
            both = np.logaddexp.reduce(each) - math.log(len(each))
            each, logs, joint = judged(each), judged(both), mean_nll(both[0], self.weights)
            alone, together = (mean_nll(x, self.weights) for x in (each.mean(axis=0), logs))
            teams = self.members(recipe, checkpoint) / recipe.team
            nll = policy.forecast(alone, together, teams, len(folds))
            history.append(nll := nll + abs(nll) * self.thrift * math.log2(size))
            if best is None or nll < best.forecast or checkpoint <= self.earliest:
                best = Trial(recipe, nll, logs, joint, checkpoint, latest[places[0]][0], status)
            # The first checkpoints may sit on a plateau. Later, stop where too little is gained.
            least = max(2e-4 * abs(nll), (nll - rival) / _CATCHING_UP)
            settled = checkpoint >= max(self.earliest, 3 - recipe.spec.family.nonnegative)
            if settled and history[-2] - nll < least:
                status = VALIDATED
                break
            if settled and self.cost(recipe, checkpoint + 1) > self.longest * recipe.team:
                break
        assert best is not None
        best = best._replace(status=VALIDATED if best.checkpoint < len(history) - 1 else status)
        self.trials[recipe] = best
        return best


class Tuner:
    """A coordinate search over recipes. It keeps the best trial, within the study's budget."""

    def __init__(self, study: Study, first: Recipe) -> None:
        self.study, self.best = study, study.trials.get(first) or study.run(first)

    def offer(self, recipe: Recipe, share: float = 1.0) -> bool:
        """Try a recipe if this `share` of the budget affords it. True if it is the best so far."""
        if not (trial := self.study.trials.get(recipe)):
            if not self.study.affords(
                recipe, max(3, self.best.checkpoint + 1) if share == 1 else 4, share
            ):
                return False
            trial = self.study.run(recipe, self.best.forecast)
        if better := trial.forecast < self.best.forecast:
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

    def _dial(self, field: str, factor: float, first: float, least: float, most: float) -> None:
        """Walk a setting that is off below `least`, and is turned on at `first`."""

        def moved(recipe: Recipe, step: float) -> Recipe:
            value = getattr(recipe, field) * step or (step > 1) * first
            changed: dict[str, Any] = {field: min(value, most) * (value >= least)}
            return recipe._replace(**changed)

        self._walk(moved, factor)

    def blur(self) -> None:
        """Try more or less smoothing of ordered columns across their neighbours."""
        if self.study.folds[0].train.ways:
            self._dial("blur", 2, BLUR, least=BLUR / 4, most=4 * BLUR)

    def focus(self) -> None:
        if self.study.folds[0].valid.targets:
            self._dial("focus", 3, FOCUS, least=FOCUS, most=9 * FOCUS)

    def rank(self, highest: int, factor: float = 2) -> None:
        def moved(recipe: Recipe, step: float) -> Recipe:
            rank = min(max(highest, recipe.spec.rank), max(1, round(recipe.spec.rank * step)))
            return recipe._replace(spec=recipe.spec._replace(rank=rank))

        self._walk(moved, factor)


def stacked(trials: Sequence[Trial], weights: np.ndarray) -> tuple[list[float], float]:
    """The trials' shares in the mixture of them that validates best, and its NLL.

    A small share is more likely noise than worth its members, and is dropped.
    """
    logs = np.array([trial.logs for trial in trials])
    top, shares = logs.max(axis=0), np.full(len(trials), 1 / len(trials))
    odds = np.exp(logs - top)
    for step in range(100):
        shares *= odds @ (weights / (shares @ odds + 1e-300))
        if step == 50:
            shares *= shares >= min(policy.LEAST_SHARE * shares.sum(), shares.max())
        shares /= shares.sum()
    return shares.tolist(), mean_nll(top + np.log(shares @ odds + 1e-300), weights)
