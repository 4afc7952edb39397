"""Training that is meant to generalise: smoothed, and shown stage by stage so it can stop early."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from tnexp.data.rows import Rows
from tnexp.models.chain import Chain
from tnexp.training import minibatch, moves
from tnexp.training.born_sweeps import Schedule, born_passes
from tnexp.training.em import em_steps
from tnexp.training.fit import BUDGET
from tnexp.training.lbfgs import lbfgs
from tnexp.training.methods import Method, method_for
from tnexp.training.model import Model
from tnexp.training.target import Target

# The steps, or for minibatches the rounds, that each stage adds.
STEPS = (3, 4, 6, 9, 13, 20, 30, 45, 70, 100)
ROUNDS = (1, 1, 2, 2, 3, 4, 6, 9, 14, 20)
STARTS = ("sticky", "symbols")


def stages(
    model: Model, rows: Rows, smoothing: float, start: str, rng: np.random.Generator
) -> Iterator[Chain]:
    """Chains that fit `rows` ever more closely. `smoothing` counts imagined rows for each state.

    None of them gives a row of known labels probability 0.
    """
    family, method = model.family, method_for(model, rows)
    bonds = family.bonds(rows.sizes, model.rank, model.purification)
    counts = [rows.counts([site]) + 0.5 for site in range(len(rows.sizes))]
    marginals = [count / count.sum() for count in counts]
    if family.nonnegative:
        chain = _simple_hmm(model, marginals, bonds, start, rng)
        prior = _simple_hmm(model, marginals, bonds, start).params * (smoothing / rows.total)
        if method is Method.MINIBATCHES:
            yield from _every(minibatch.online_em(chain, rows, prior, rng), ROUNDS)
        else:
            for params, _ in _every(
                em_steps(chain, Target(rows), prior=prior), (STEPS[0] + 1, *STEPS[1:])
            ):
                yield chain.with_params(params)
        return
    target = Target(_with_noise(rows, smoothing * model.rank, rng))
    chain = moves.random_chain(family, target, bonds, model.purification, rng, 0.1)
    if method is Method.MINIBATCHES:
        yield from _every(minibatch.momentum_descent(chain, target.rows, rng), ROUNDS)
        return
    if method is Method.SWEEPS:
        swept = born_passes(chain, target.rows, model.rank, Schedule(len(STEPS)), rng)
        yield from (chain for chain, _ in swept)
        return
    for steps in STEPS[1:]:
        chain, _, status = lbfgs(chain, target, steps, 1e-5)
        yield chain
        if status != BUDGET:
            return


def _every(items: Iterator, gaps: tuple[int, ...]) -> Iterator:
    return (next(islice(items, gap - 1, None)) for gap in gaps)


def passes(model: Model, rows: Rows, stage: int) -> float:
    """About how many gradients over all of `rows` it takes to finish a stage, counted from 0."""
    if (method := method_for(model, rows)) is not Method.MINIBATCHES:
        return 15 * (stage + 1) if method is Method.SWEEPS else sum(STEPS[: stage + 1])
    return 1.5 * sum(ROUNDS[: stage + 1]) * min(1.0, minibatch.ROUND * minibatch.BATCH / len(rows))


def _simple_hmm(
    model: Model, marginals: list[np.ndarray], bonds: list[int], start: str,
    rng: np.random.Generator | None = None,
) -> Chain:  # fmt: skip
    """A simple model: jittered by `rng` it is EM's start, and as it is, what smoothing pulls to.

    "sticky" is near a mixture of independent columns: the state seldom changes along the row.
    "symbols" is near a Markov chain: each state stands for one label of its column.
    """
    cores = []
    for site, marginal in enumerate(marginals):
        left, right, last = bonds[site], bonds[site + 1], site == len(marginals) - 1
        states = left if last else right
        emissions, moving = np.tile(marginal[:, None], states), np.ones((left, states))
        if start == "symbols" and not last:
            labels = np.resize(np.argsort(-marginal, kind="stable"), states)
            # Labels that get no state of their own share all of them.
            emissions[np.unique(labels)] *= 0.01
            emissions[labels, np.arange(states)] += 1
            moving *= rng.gamma(4.0, size=moving.shape) if rng else 1
        else:
            shared = np.arange(max(left, states))
            moving[shared % left, shared % states] += (9 if rng else 2) * min(left, states)
        emissions *= rng.gamma(4.0, size=emissions.shape) if rng else 1
        core = (
            (moving / moving.sum(axis=1, keepdims=True))[:, None]
            * emissions
            / emissions.sum(axis=0)
        )
        cores.append(core.sum(axis=2)[:, :, None, None] if last else core[:, :, None])
    return Chain(model.family, cores)


def _with_noise(rows: Rows, weight: float, rng: np.random.Generator) -> Rows:
    """The rows, and copies of total `weight` in which some cells are redrawn uniformly.

    Each label of each column is forced into at least one copy.
    """
    sizes = np.array(rows.sizes)
    count = int(max(2 * sizes.max(), min(max(len(rows) // 2, 200), 10 * weight + 200)))
    copies = rows.codes[rng.choice(len(rows), count, p=rows.weights / rows.total)]
    redrawn = rng.random(copies.shape) < min(0.25, 3 / len(sizes))
    copies = np.where(redrawn, rng.integers(sizes, size=copies.shape), copies).astype(np.int16)
    for site, size in enumerate(rows.sizes):
        copies[rng.choice(count, size, replace=False), site] = np.arange(size)
    weights = np.concatenate([rows.weights, np.full(count, min(weight, rows.total) / count)])
    return Rows(np.concatenate([rows.codes, copies]), weights, rows.sizes)
