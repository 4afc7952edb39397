"""Training that is meant to generalise: smoothed, and shown at checkpoints so it can stop early."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from tnexp.data.rows import Rows
from tnexp.fitting import moves, neighbours, policy
from tnexp.fitting.policy import ROUNDS, STEPS, Method
from tnexp.fitting.prepared import Prepared
from tnexp.fitting.settings import Sweeping
from tnexp.fitting.spec import Spec
from tnexp.fitting.starts import MIXED, simple_hmm
from tnexp.fitting.swept import born_passes
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import CHAIN, TREE, Topology
from tnexp.optimise.em import m_step
from tnexp.optimise.lbfgs import lbfgs
from tnexp.optimise.minibatch import momentum_descent, online_em
from tnexp.optimise.objectives import NLL
from tnexp.optimise.protocols import BUDGET, settle


class Recipe(NamedTuple):
    """A smoothed fit, but for when it stops. Without a `topology`, it is on the rows' own tree.

    `smoothing` counts imagined rows for each state, and `blur` is for `neighbours.py`.
    In a mixture, its members come in teams of `team`; see `teams.py`. For `focus`, see `Rows`.
    """

    spec: Spec
    topology: Topology | None
    smoothing: float = 1.0
    start: str = MIXED
    blur: float = 0.0
    team: int = 1
    focus: float = 0.0

    @property
    def shape(self) -> str:
        return self.topology.shape if self.topology else TREE

    def method(self, rows: Rows) -> Method:
        family = self.spec.family
        return (
            Method.MINIBATCHES
            if family.nonnegative
            else policy.method_for(family, rows, self.shape)
        )

    def checkpoints(self, data: Prepared, rng: np.random.Generator) -> Iterator[TensorNetwork]:
        """Ever closer fits to the rows. None of them gives a row of known labels probability 0."""
        spec, rows = self.spec, data.rows
        topology = self.topology or data.tree
        topology = topology.factored(policy.factored_columns(spec.family, rows.sizes, topology))
        # A class should reach every leaf of a tree, even where fewer states could hold the rest.
        blank = spec.blank(rows.sizes, topology, self.shape == CHAIN or spec.family.squared)
        if spec.family.nonnegative:
            weight = self.smoothing / rows.total
            blur = neighbours.blurring(blank, data.ways, self.blur, rows.total)
            prior = weight * simple_hmm(blank, data, self.start).params
            maximise = m_step(blank, policy.BACKOFF * weight)
            start = simple_hmm(blank, data, self.start, rng)
            kept = policy.keeps_batches(rows, self.team)

            def update(counts: np.ndarray) -> np.ndarray:
                return maximise(np.add(blur(counts), prior, out=counts))

            yield from online_em(start, rows, update, ROUNDS, rng, kept, self.focus)
            return
        rows = neighbours.jittered(rows, data.ways, self.blur, rng)
        noisy = NLL(_with_noise(rows, self.smoothing * spec.rank, rng))
        start, method = moves.random_start(blank, noisy, rng, 0.1), self.method(data.rows)
        if method is Method.MINIBATCHES:
            yield from momentum_descent(start, noisy.rows, ROUNDS, rng, self.focus)
        elif method is Method.SWEEPS:
            passes = born_passes(start, noisy, spec.rank, Sweeping(len(STEPS)), rng)
            yield from (fit.network for fit in islice(passes, 1, None))
        else:
            objective = NLL(noisy.rows.focused(self.focus))
            for steps in STEPS[1:]:
                start, _, status, _ = settle(lbfgs, start, objective, steps, 1e-5)
                yield start
                if status != BUDGET:
                    return


def at(course: Iterator[TensorNetwork], checkpoint: int = len(ROUNDS)) -> TensorNetwork:
    """The fit at a checkpoint, counted from 0, or else the last."""
    return deque(islice(course, checkpoint + 1), maxlen=1)[0]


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
    return replace(rows, codes=np.concatenate([rows.codes, copies]), weights=weights, each=None)
