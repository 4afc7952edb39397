"""Training that is meant to generalise: smoothed, and shown at checkpoints so it can stop early."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from tnexp.data.rows import Rows
from tnexp.fitting import moves, neighbours
from tnexp.fitting.policy import ROUNDS, STEPS, Method, method_for
from tnexp.fitting.settings import Sweeping
from tnexp.fitting.spec import Spec
from tnexp.fitting.swept import born_passes
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import Topology
from tnexp.optimise.em import em
from tnexp.optimise.lbfgs import lbfgs
from tnexp.optimise.minibatch import momentum_descent, online_em
from tnexp.optimise.objectives import NLL
from tnexp.optimise.protocols import BUDGET, Fit, settle

STARTS = ("sticky", "symbols")


class Recipe(NamedTuple):
    """A smoothed fit, but for when it stops.

    `smoothing` counts imagined rows for each state, and `blur` is for `neighbours.kernels`.
    """

    spec: Spec
    topology: Topology
    smoothing: float = 1.0
    start: str = STARTS[0]
    blur: float = 0.0

    def checkpoints(self, rows: Rows, rng: np.random.Generator) -> Iterator[TensorNetwork]:
        """Ever closer fits to `rows`. None of them gives a row of known labels probability 0."""
        spec, method = self.spec, method_for(self.spec.family, rows)
        blank, kernels = spec.blank(rows.sizes, self.topology), neighbours.kernels(rows, self.blur)
        if spec.family.nonnegative:
            counts = [rows.counts([column]) + 0.5 for column in self.topology.columns]
            marginals = [count / count.sum() for count in counts]
            start = _simple_hmm(blank, marginals, self.start, rng)
            prior = _simple_hmm(blank, marginals, self.start).params * (self.smoothing / rows.total)
            blur = neighbours.blurring(blank, kernels)
            if method is Method.MINIBATCHES:
                yield from _every(online_em(start, NLL(rows), prior, blur, rng), ROUNDS)
            else:
                yield from _every(em(start, NLL(rows), False, prior, blur), STEPS)
            return
        rows = neighbours.jittered(rows, kernels, rng)
        noisy = NLL(_with_noise(rows, self.smoothing * spec.rank, rng))
        start = moves.random_start(blank, noisy, rng, 0.1)
        if method is Method.MINIBATCHES:
            yield from _every(momentum_descent(start, noisy, rng), ROUNDS)
        elif method is Method.SWEEPS:
            passes = born_passes(start, noisy, spec.rank, Sweeping(len(STEPS)), rng)
            yield from (fit.network for fit in islice(passes, 1, None))
        else:
            for steps in STEPS[1:]:
                start, _, status, _ = settle(lbfgs, start, noisy, steps, 1e-5)
                yield start
                if status != BUDGET:
                    return

    def train(self, rows: Rows, checkpoint: int | None, rng: np.random.Generator) -> TensorNetwork:
        """The fit at `checkpoint`, counted from 0, or else at the last."""
        count = None if checkpoint is None else checkpoint + 1
        return deque(islice(self.checkpoints(rows, rng), count), maxlen=1)[0]


def _every(fits: Iterator[Fit], gaps: tuple[int, ...]) -> Iterator[TensorNetwork]:
    next(fits)  # the start
    return (next(islice(fits, gap - 1, None)).network for gap in gaps)


def _simple_hmm(
    blank: TensorNetwork, marginals: list[np.ndarray], start: str,
    rng: np.random.Generator | None = None,
) -> TensorNetwork:  # fmt: skip
    """A simple model: jittered by `rng` it is EM's start, and as it is, what smoothing pulls to.

    "sticky" is near a mixture of independent columns: the state seldom changes along the row.
    "symbols" is near a Markov chain: each state stands for one label of its column.
    """
    cores = []
    for site, ((left, _, _, right), marginal) in enumerate(
        zip(blank.shapes, marginals, strict=True)
    ):
        last = site in blank.topology.leaves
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
        moving /= moving.sum(axis=1, keepdims=True)
        core = moving[:, None] * emissions / emissions.sum(axis=0)
        cores.append(core.sum(axis=2)[:, :, None, None] if last else core[:, :, None])
    return blank.with_cores(cores)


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
