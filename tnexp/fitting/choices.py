"""What validation tries on a table, and in which order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tnexp.data.rows import Rows, standard_error
from tnexp.fitting import policy
from tnexp.fitting.selection import Study, Trial, Tuner, stacked
from tnexp.fitting.settings import FitOptions
from tnexp.fitting.smoothed import Recipe
from tnexp.fitting.spec import Spec
from tnexp.fitting.starts import STARTS, SYMBOLS
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.queries import pair_probabilities
from tnexp.models.topology import CHAIN, STAR, TREE, Topology
from tnexp.optimise.protocols import BUDGET
from tnexp.structure.orders import candidate_chains
from tnexp.structure.pairs import Pairs


class Choice(NamedTuple):
    """A recipe, when and why its training stops, and its share of the mixture."""

    recipe: Recipe
    checkpoint: int
    status: str
    share: float


def topologies(shape: str, rows: Rows, rng: np.random.Generator) -> Sequence[Topology | None]:
    """The candidates of one shape. None stands for the rows' own trees."""
    if shape == CHAIN:
        return candidate_chains(rows, rng)
    return [Topology.star(len(rows.sizes)) if shape == STAR else None]


def choose(
    study: Study, rows: Rows, options: FitOptions, rng: np.random.Generator
) -> tuple[list[Choice], float]:
    """Search what `options` leave open. Returns the choices, best first, and their validation NLL.

    Most of the search is on members without teams, which are quicker to try.
    """
    highest, budget = policy.highest_rank(rows.sizes, options.shape), study.left
    large = len(study.folds) == 1
    seen = study.folds[0].train.rows if large else rows
    shapes = [options.shape] if options.shape else [TREE, CHAIN, STAR]
    tuner = _survey(study, [t for shape in shapes for t in topologies(shape, seen, rng)], options)
    if options.model is None and options.shape != STAR:
        with study.keeping(budget / 2):
            _rival(study, tuner.best, options, highest)
    averaged = study.members(tuner.best.recipe, 0) > 1
    with study.keeping(study.left * (0.5 if large else 0.2) * averaged):
        _refine(
            tuner, options, int(min(highest, policy.single_rank(seen))) if averaged else highest
        )
    best, *others = _finalists(study, mixed=not (options.shape or rows.targets))
    study.left = max(study.left, budget / 5)  # trials may have overrun, and the next is needed
    one_fold = study if large else replace(study, folds=study.folds[:1])
    tuner = _teams(one_fold, best, rows, cheap=2 if large else 3)
    if large and averaged:  # only so many rows can show how to tune teams
        tuner.among("team", [min(3, tuner.best.recipe.team)])
        for _ in range(2):
            tuner.rank(highest, 1.5)
            tuner.smoothing()
        best = tuner.best
    trials, team = [_finished(study, best), *others], tuner.best.recipe.team
    shares, nll = stacked(trials, study.weights)
    return [
        Choice(trial.recipe._replace(team=team), trial.checkpoint, trial.status, share)
        for trial, share in zip(trials, shares, strict=True)
        if share
    ], nll if len(trials) > 1 else trials[0].joint


def _rival(study: Study, best: Trial, options: FitOptions, highest: int) -> None:
    """A Born machine is pursued if it beats the best HMM so far."""
    spec = Spec(policy.RIVAL, options.rank or min(highest, policy.RIVAL_RANK))
    born = best.recipe._replace(spec=spec, smoothing=1.0)
    if study.affords(born, 4, 1 / 2) and study.run(born, best.forecast).forecast < best.forecast:
        _refine(Tuner(study, born), options, highest)


def _finalists(study: Study, mixed: bool) -> list[Trial]:
    """The best trial, or if `mixed` the best of each shape, by their shares in a mixture.

    A Born machine slows a mixture's answers, so it joins only as the winner.
    """
    ranked = sorted(study.trials.values(), key=lambda trial: trial.forecast)
    kinds: dict[tuple[str, bool], Trial] = {}
    for trial in ranked if mixed else ranked[:1]:
        if trial is ranked[0] or not trial.recipe.spec.family.squared:
            kinds.setdefault((trial.recipe.shape, trial.recipe.spec.family.squared), trial)
    shares = stacked(trials := list(kinds.values()), study.weights)[0]
    return [trials[k] for k in np.argsort(shares, kind="stable")[::-1] if shares[k]]


def _finished(study: Study, trial: Trial) -> Trial:
    """If it was cut short, with the checkpoint that a longer run of single members finds."""
    if trial.status != BUDGET or trial.checkpoint == len(policy.ROUNDS) - 1:
        return trial
    longer = replace(study, longest=4 * study.longest).run(trial.recipe._replace(team=1))
    return trial._replace(checkpoint=max(trial.checkpoint, longer.checkpoint), status=longer.status)


def _teams(study: Study, plain: Trial, rows: Rows, cheap: int) -> Tuner:
    """The largest teams that are not clearly worse than none. A `cheap` size is always tried.

    They keep weak dependences that an NLL hardly shows, so they get the benefit of the doubt.
    Not so with targets, which each team's classes blur, nor where one network keeps them all.
    """
    tuner, most = Tuner(study, plain.recipe), study.members(plain.recipe, plain.checkpoint)
    largest, alone = policy.team_size(rows, most), tuner.best
    errors = -1 if rows.targets or (largest > 1 and _keeps_all(plain.network, rows)) else 3
    for size in sorted({min(largest, size) for size in (largest, 3, 2)} - {1}, reverse=True):
        recipe = plain.recipe._replace(team=size)
        if size <= cheap or study.affords(recipe, 3, 1.5):
            trial = study.run(recipe, alone.forecast)
            error = standard_error(trial.logs - alone.logs, study.weights)
            if trial.forecast < alone.forecast + errors * error:
                tuner.best = trial
                break
    return tuner


def _keeps_all(network: TensorNetwork, rows: Rows) -> bool:
    """Whether it has most of each clear dependence. Only a small table of labels is looked at."""
    if policy.has_numbers(rows) or sum(rows.sizes) > 500 or len(rows) > policy.MANY_ROWS:
        return False
    pairs = Pairs.of(rows)
    kept = pairs.in_model(pair_probabilities(Mixture.of(network)))
    return bool((kept > 2 / 3 * pairs.beyond_chance)[pairs.clear].all())


def _survey(study: Study, candidates: Sequence[Topology | None], options: FitOptions) -> Tuner:
    """Try each topology at a rank that is quick and seldom far from the best."""
    train, (first, *others) = study.folds[0].train, candidates
    sizes, blur = train.rows.sizes, policy.first_blur(train.rows)
    highest = policy.highest_rank(sizes, options.shape)
    focus = policy.FOCUS * bool(train.rows.targets)
    rank = 4 if options.shape == STAR else policy.first_rank(train.rows)
    spec = options.with_defaults(policy.FIRST_TRIED, min(highest, rank))
    opening = Recipe(spec.capped(sizes, first or train.tree), first, blur=blur, focus=focus)
    while not (options.rank or opening.spec.rank <= 2 or study.affords(opening, 4, 1 / 12)):
        opening = opening._replace(spec=opening.spec._replace(rank=opening.spec.rank // 2))
    tuner = Tuner(study, opening)
    for k, topology in enumerate(others):  # the table's own order is the likeliest rival
        tuner.offer(opening._replace(topology=topology), 1 / 8 if k else 1 / 2)
    if spec.family.nonnegative and options.shape != STAR:
        # The Markov-like start needs a state for each label, and may want another order.
        spec = spec._replace(rank=options.rank or min(highest, 2 * int(np.median(sizes))))
        for topology in candidates[:2]:
            tuner.offer(Recipe(spec, topology, 0.5, SYMBOLS, blur, focus=focus), 1 / 8)
    return tuner


def _refine(tuner: Tuner, options: FitOptions, highest: int) -> None:
    for factor in 2, 1.3 if options.shape == STAR else 2:
        if options.rank is None:
            tuner.rank(highest, factor)
        spec, steered = tuner.best.recipe.spec, tuner.best.recipe.shape != STAR
        if spec.family.nonnegative and steered and options.model is None:
            tuner.among("spec", [spec._replace(name=name) for name in policy.NONNEGATIVE])
        tuner.focus()
        tuner.blur()
        tuner.smoothing()
        if spec.family.nonnegative and steered:
            tuner.among("start", STARTS)
