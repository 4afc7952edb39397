"""Training on many rows: a pass over them in small batches does the work of many full steps."""

import math
from collections.abc import Iterator

import numpy as np

from tnexp.data.rows import Rows
from tnexp.models.chain import Chain
from tnexp.models.gauge import stochastic
from tnexp.training.em import normalise_counts
from tnexp.training.lbfgs import precondition
from tnexp.training.target import Target

BATCH = 512
# A round is this many batches at most, so that its length does not grow with the table.
ROUND = 64


def _rounds(rows: Rows, rng: np.random.Generator) -> Iterator[list[tuple[Target, float]]]:
    """Rounds of random batches without end, each batch with its weight relative to the mean."""
    count = math.ceil(len(rows) / BATCH)
    while True:
        picks = np.array_split(rng.permutation(len(rows)), count)
        for part in np.array_split(np.arange(count), math.ceil(count / ROUND)):
            batches = [rows.take(np.sort(picks[k])) for k in part]
            yield [(Target(batch), batch.total * count / rows.total) for batch in batches]


def online_em(
    chain: Chain, rows: Rows, prior: np.ndarray, rng: np.random.Generator
) -> Iterator[Chain]:
    """Stepwise EM (Liang and Klein, 2009): the M-step uses a running mean of the batches' counts.

    The mean forgets quickly, which keeps the fit moving but noisy. So the chain yielded after each
    round comes from the counts of that whole round.
    """
    shapes, hidden = chain.layout.shapes, chain.family.name == "hmm"
    params = chain.layout.pack(stochastic(chain.cores))
    running = params / chain.rank
    for batches in _rounds(rows, rng):
        rate, total = min(0.5, 6 / len(batches) + 0.2), np.zeros(len(params))
        for target, weight in batches:
            counts = target.objective(chain)(params, normalised=True)[1]
            counts *= params
            counts *= -weight
            total += counts
            running *= 1 - rate
            running += rate * counts
            params = normalise_counts(running + prior, shapes, hidden)
        yield chain.with_params(normalise_counts(total / len(batches) + prior, shapes, hidden))


def momentum_descent(chain: Chain, rows: Rows, rng: np.random.Generator) -> Iterator[Chain]:
    """Gradient steps of a fixed length in the chain's own metric, which shrinks round by round.

    The fixed length tames the rare row with an amplitude near 0, and so a huge gradient.
    """
    for number, batches in enumerate(_rounds(rows, rng)):
        length = 0.03 * math.sqrt(len(chain.cores)) / (1 + number * len(batches) / 60)
        for first in range(0, len(batches), 16):
            chain, scaling = precondition(chain)
            params, velocity = chain.params, np.zeros(len(scaling))
            for target, _ in batches[first : first + 16]:
                gradient = target.objective(chain)(params)[1]
                direction = scaling * gradient
                velocity = 0.6 * velocity + direction / math.sqrt(direction @ gradient + 1e-300)
                params = params - 0.5 * length * velocity
            chain = chain.with_params(params)
        yield chain
