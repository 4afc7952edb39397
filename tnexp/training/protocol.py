"""The paper's own training: minibatch SGD from N(0, 1) cores, and plain Baum-Welch for the HMM."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tnexp.contraction.likelihood import Likelihood
from tnexp.data.rows import MISSING, Rows
from tnexp.errors import InputError
from tnexp.models.chain import Chain
from tnexp.training import moves
from tnexp.training.em import em
from tnexp.training.fit import BUDGET, Fit, best_of
from tnexp.training.model import Model
from tnexp.training.target import Target

# The NLL of the whole table is taken after this many batches, and the best one counts.
_CHECK = 100


@dataclass(frozen=True)
class Protocol:
    """The defaults are the paper's, with its "epoch" read as in its code: one batch.

    starts  runs at each learning rate
    pilot   batches after which the worse half of all runs is dropped, and so again each time
            that their length has doubled; with 0, every run takes all `steps`
    """

    batch: int = 20
    steps: int = 20_000
    starts: int = 10
    learning_rates: tuple[float, ...] = tuple(10.0**k for k in range(-5, 6))
    pilot: int = 0
    hmm_starts: int = 10
    hmm_steps: int = 1000

    def __post_init__(self) -> None:
        counts = (self.batch, self.steps, self.starts, self.hmm_starts, self.hmm_steps)
        if min(counts) < 1 or self.pilot < 0 or min(self.learning_rates, default=0) <= 0:
            raise InputError("counts and learning rates must be above 0")

    @property
    def runs(self) -> int:
        return self.starts * len(self.learning_rates)


def normal_chain(model: Model, sizes: tuple[int, ...], rng: np.random.Generator) -> Chain:
    """Untrimmed cores of N(0, 1) entries. For `mps_pos` these are the entries' square roots."""
    bonds, cores = [1, *[model.rank] * (len(sizes) - 1), 1], []
    for site, size in enumerate(sizes):
        shape = (bonds[site], size, model.purification, bonds[site + 1])
        core = rng.standard_normal(shape)
        cores.append(core + 1j * rng.standard_normal(shape) if model.family.complex else core)
    return Chain(model.family, cores)


def _batches(rows: Rows, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Rows drawn by weight."""
    while True:
        yield from rows.codes[rng.choice(len(rows), (_CHECK, size), p=rows.weights / rows.total)]


class Run:
    """SGD from one start at one learning rate. `best` is the best chain that it has passed."""

    def __init__(self, start: Chain, rate: float) -> None:
        self.free, self.rate = start.params.copy(), rate
        self.best = Fit(start, math.inf, f"{BUDGET}, learning rate {rate:g}")
        self._roots, self._parts = start.family.nonnegative, start.layout.parts

    def _params(self) -> np.ndarray:
        return self.free * self.free if self._roots else self.free.copy()

    def step(self, batch: Likelihood, pull: np.ndarray, norm: Likelihood, push: np.ndarray) -> None:
        """Step against the batch's mean gradient: for complex cores, the Wirtinger derivative."""
        params, gradient = self._params(), np.zeros(len(self.free))
        batch(params, pull, gradient)
        norm(params, push, gradient)
        gradient *= 2 * self.rate * self.free if self._roots else self.rate / self._parts
        self.free -= gradient

    def note(self, table: Likelihood, norm: Likelihood, target: Target) -> None:
        params = self._params()
        if (loss := target.loss_of(table.logs(params), norm.logs(params)[0])) < self.best.loss:
            self.best = self.best._replace(chain=self.best.chain.with_params(params), loss=loss)


def sgd(
    runs: Sequence[Run], target: Target, batch: int, steps: int, rng: np.random.Generator
) -> None:
    """Advance runs of one model side by side. They see the same batches, each prepared once."""
    layout, pull, push = runs[0].best.chain.layout, np.full(batch, -1 / batch), np.ones(1)
    table = Likelihood(layout, target.rows.codes)
    norm = Likelihood(layout, np.full((1, len(target.sizes)), MISSING))
    with np.errstate(over="ignore", invalid="ignore"):  # a run that diverges keeps its best
        for step, codes in enumerate(islice(_batches(target.rows, batch, rng), steps), 1):
            rows = Likelihood(layout, codes)
            for run in runs:
                run.step(rows, pull, norm, push)
                if step % _CHECK == 0 or step == steps:
                    run.note(table, norm, target)


def fit_as_in_paper(
    model: Model, target: Target, protocol: Protocol, rng: np.random.Generator
) -> Fit:
    """The best of all runs.

    No learning rate is chosen as such. A real amplitude near 0 gives a huge step, which inflates
    the cores and all but stops that run, so one run says little about its rate.
    """
    family, sizes = model.family, target.rows.sizes
    if family.name == "hmm":
        bonds = [1, *[model.rank] * (len(sizes) - 1), 1]
        starts = (
            moves.random_chain(family, target, bonds, 1, rng) for _ in range(protocol.hmm_starts)
        )
        return best_of(*(em(s, target, protocol.hmm_steps, 1e-6, momentum=False) for s in starts))
    runs = [
        Run(normal_chain(model, sizes, rng), rate)
        for rate in protocol.learning_rates
        for _ in range(protocol.starts)
    ]
    done = 0
    while done < protocol.steps:
        more = min(done or protocol.pilot or protocol.steps, protocol.steps - done)
        sgd(runs, target, protocol.batch, more, rng)
        runs, done = (
            sorted(runs, key=lambda run: run.best.loss)[: (len(runs) + 1) // 2],
            done + more,
        )
    return runs[0].best
