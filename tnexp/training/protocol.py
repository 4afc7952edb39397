"""The paper's own training: minibatch SGD from N(0, 1) cores, and plain Baum-Welch for the HMM."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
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

    pilot  batches with which each learning rate is tried first; with 0, each gets the full run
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


def sgd(
    start: Chain, target: Target, rate: float, batch: int, steps: int, rng: np.random.Generator
) -> Fit:
    """Step against the batch's mean gradient: for complex cores, the Wirtinger derivative."""
    layout, roots, free = start.layout, start.family.nonnegative, start.params.copy()
    norm = Likelihood(layout, np.full((1, len(start.cores)), MISSING))
    pull, push = np.full(batch, -1 / batch), np.ones(1)
    status, best = f"{BUDGET}, learning rate {rate:g}", Fit(start, math.inf, "diverged")
    with np.errstate(over="ignore", invalid="ignore"):
        for step, codes in enumerate(islice(_batches(target.rows, batch, rng), steps), 1):
            params, gradient = free * free if roots else free, np.zeros(len(free))
            Likelihood(layout, codes)(params, pull, gradient)
            norm(params, push, gradient)
            free = free - (2 * rate * free if roots else rate / layout.parts) * gradient
            if step % _CHECK == 0 or step == steps:
                chain = start.with_params(free * free if roots else free)
                if math.isnan(loss := target.loss(chain)):
                    return best._replace(status=f"diverged, learning rate {rate:g}")
                best = best_of(best, Fit(chain, loss, status))
    return best


def fit_as_in_paper(
    model: Model, target: Target, protocol: Protocol, rng: np.random.Generator
) -> Fit:
    family, sizes = model.family, target.rows.sizes
    if family.name == "hmm":
        bonds = [1, *[model.rank] * (len(sizes) - 1), 1]
        starts = (
            moves.random_chain(family, target, bonds, 1, rng) for _ in range(protocol.hmm_starts)
        )
        return best_of(*(em(s, target, protocol.hmm_steps, 1e-6, momentum=False) for s in starts))
    if protocol.pilot:
        start = normal_chain(model, sizes, rng)
        rate = min(
            protocol.learning_rates,
            key=lambda rate: sgd(start, target, rate, protocol.batch, protocol.pilot, rng).loss,
        )
        protocol = replace(protocol, learning_rates=(rate,))
    runs = (
        sgd(normal_chain(model, sizes, rng), target, rate, protocol.batch, protocol.steps, rng)
        for rate in protocol.learning_rates
        for _ in range(protocol.starts)
    )
    return min(runs, key=lambda fit: fit.loss)
