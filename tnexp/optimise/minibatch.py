"""Optimisers for many rows. A *round* of small batches is worth many full steps."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, cycle, islice

import numpy as np

from tnexp.contraction.jit import jit
from tnexp.data.rows import Rows
from tnexp.models.network import TensorNetwork
from tnexp.optimise.batches import epochs
from tnexp.optimise.lbfgs import precondition
from tnexp.optimise.objectives import NLL

# A round is one pass, but for these limits: its length does not grow with the table.
_FEWEST, _MOST = 4, 64


def batch_rows(rows: Rows) -> int:
    """Smaller batches learn more in a pass, and larger ones share more of their work."""
    return int(np.clip(len(rows) / 12, 64, 512))


def round_length(rows: Rows) -> int:
    return int(np.clip(math.ceil(len(rows) / batch_rows(rows)), _FEWEST, _MOST))


def _passes(rows: Rows, rng: np.random.Generator, focus: float) -> Iterator[Iterator[Rows]]:
    """Shuffled batches whose weights add up to about 1. A heavy row is dealt out in pieces."""
    count = math.ceil(len(rows) / batch_rows(rows))
    pieces = np.clip(np.ceil(rows.weights / (2 * rows.weights.mean())), 1, count).astype(int)
    places = np.repeat(np.arange(len(rows)), pieces)
    rows = replace(rows, weights=rows.weights / pieces * (count / rows.total))
    for picks in epochs(len(places), math.ceil(len(places) / count), rng):
        yield (rows.take(np.sort(places[batch])).focused(focus) for batch in picks)


def online_em(
    network: TensorNetwork, rows: Rows, maximise: Callable[[np.ndarray], np.ndarray],
    gaps: Sequence[int], rng: np.random.Generator, kept: bool = False, focus: float = 0.0,
    halved: int = 100,
) -> Iterator[TensorNetwork]:  # fmt: skip
    """Stepwise EM (Liang and Klein, 2009): the M-step uses a running mean of the batches' counts.

    The mean forgets quickly, which keeps the fit moving but noisy. So the fit yielded after each
    of the `gaps`, in rounds, comes from the counts of that whole gap. If `kept`, every pass has the
    same batches, whose patterns stay in memory. The step has `halved` after so many batches.
    """
    passes, step = _passes(rows, rng, focus), 0
    some = next(passes) if kept else chain.from_iterable(passes)
    found = ((network.prepared(b.codes, shared=False), b.weights) for b in some)
    batches, params = cycle(found) if kept else found, network.stochastic().params
    running, gradient = np.zeros((2, len(params)))
    for gap in gaps:
        total, length = np.zeros(len(params)), gap * round_length(rows)
        for batch, weights in islice(batches, length):
            batch(params, weights, gradient)
            # A focus makes a batch's counts noisier, and may make some negative.
            rate = halved / (halved + step) / (1 + focus * (step >= round_length(rows)) / 2)
            _count(params, gradient, rate, running, total)
            params, step = maximise(params), step + 1
        yield network.with_params(maximise(total.clip(0) / length))


@jit
def _count(
    params: np.ndarray, gradient: np.ndarray, rate: float, running: np.ndarray, total: np.ndarray
) -> None:
    """Add a batch's counts to both sums, clear `gradient`, and put the next counts in `params`."""
    for k in range(len(params)):
        count, gradient[k] = params[k] * gradient[k], 0.0
        total[k] += count
        running[k] = max(0.0, running[k] + rate * (count - running[k]))
        params[k] = running[k]


def momentum_descent(
    network: TensorNetwork, rows: Rows, gaps: Sequence[int], rng: np.random.Generator,
    focus: float = 0.0, objective: type[NLL] = NLL,
) -> Iterator[TensorNetwork]:  # fmt: skip
    """Gradient steps of a fixed length in the network's own metric, which shrinks as they go on.

    The fixed length tames the rare row with an amplitude near 0, and so a huge gradient.
    """
    batches, step = chain.from_iterable(_passes(rows, rng, focus)), 0
    for gap in gaps:
        for batch in islice(batches, gap * round_length(rows)):
            if step % 16 == 0:
                network, scaling = precondition(network)
                velocity = np.zeros(len(scaling))
            gradient = objective(batch)(network)[1]
            direction = scaling * gradient
            velocity = 0.6 * velocity + direction / math.sqrt(direction @ gradient + 1e-300)
            length, step = 0.015 * math.sqrt(len(network.layout.shapes)) / (1 + step / 60), step + 1
            network = network.with_params(network.params - length * velocity)
        yield network
