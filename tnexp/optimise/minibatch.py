"""Optimisers for many rows. Their step is a round of small batches, worth many full steps."""

import math
from collections.abc import Iterator

import numpy as np

from tnexp.data.rows import Rows
from tnexp.models.gauge import stochastic
from tnexp.models.network import TensorNetwork
from tnexp.optimise.batches import epochs
from tnexp.optimise.em import Blur, normalise_counts
from tnexp.optimise.lbfgs import precondition
from tnexp.optimise.objectives import NLL
from tnexp.optimise.protocols import Fit

BATCH = 512
# A round is this many batches at most, so that its length does not grow with the table.
ROUND = 64


def _rounds(rows: Rows, rng: np.random.Generator) -> Iterator[list[tuple[NLL, float]]]:
    """Rounds of random batches without end, each batch with its weight relative to the mean."""
    for picks in epochs(len(rows), BATCH, rng):
        count = len(picks)
        for part in np.array_split(np.arange(count), math.ceil(count / ROUND)):
            batches = [rows.take(np.sort(picks[k])) for k in part]
            yield [(NLL(batch), batch.total * count / rows.total) for batch in batches]


def online_em(
    chain: TensorNetwork, objective: NLL, prior: np.ndarray, blur: Blur, rng: np.random.Generator
) -> Iterator[Fit]:
    """Stepwise EM (Liang and Klein, 2009): the M-step uses a running mean of the batches' counts.

    The mean forgets quickly, which keeps the fit moving but noisy. So the fit yielded after each
    round comes from the counts of that whole round.
    """
    yield Fit(chain := chain.with_cores(stochastic(chain.cores)))
    shapes, hidden, params = chain.layout.shapes, chain.family.factored, chain.params
    running = params / chain.rank
    for batches in _rounds(objective.rows, rng):
        rate, total = min(0.5, 6 / len(batches) + 0.2), np.zeros(len(params))
        for batch, weight in batches:
            counts = batch(chain.with_params(params), normalised=True)[1]
            counts *= params
            counts *= -weight
            total += counts
            running *= 1 - rate
            running += rate * counts
            params = normalise_counts(blur(running + prior), shapes, hidden)
        yield Fit(
            chain.with_params(normalise_counts(blur(total / len(batches) + prior), shapes, hidden))
        )


def momentum_descent(
    chain: TensorNetwork, objective: NLL, rng: np.random.Generator
) -> Iterator[Fit]:
    """Gradient steps of a fixed length in the chain's own metric, which shrinks round by round.

    The fixed length tames the rare row with an amplitude near 0, and so a huge gradient.
    """
    yield Fit(chain)
    for number, batches in enumerate(_rounds(objective.rows, rng)):
        length = 0.03 * math.sqrt(len(chain.shapes)) / (1 + number * len(batches) / 60)
        for first in range(0, len(batches), 16):
            chain, scaling = precondition(chain)
            velocity = np.zeros(len(scaling))
            for batch, _ in batches[first : first + 16]:
                gradient = batch(chain)[1]
                direction = scaling * gradient
                velocity = 0.6 * velocity + direction / math.sqrt(direction @ gradient + 1e-300)
                chain = chain.with_params(chain.params - 0.5 * length * velocity)
        yield Fit(chain)
