"""Training a shared chain of one family and rank, from several starts that race."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np

from tnexp.contraction.threads import spread
from tnexp.data.ragged import Sequences, lengths_of
from tnexp.data.rows import Rows
from tnexp.fitting import policy, shared_starts
from tnexp.fitting.selection import VALIDATED
from tnexp.fitting.spec import Spec
from tnexp.models.network import TensorNetwork
from tnexp.optimise.em import em, m_step
from tnexp.optimise.lbfgs import lbfgs
from tnexp.optimise.minibatch import batch_rows, momentum_descent, online_em, round_length
from tnexp.optimise.objectives import SequenceNLL
from tnexp.optimise.protocols import BUDGET, CONVERGED, Fit

# A checkpoint must gain this share of the NLL.
_TOLERANCE = 1e-4
# Imagined symbols for each state of a non-negative chain.
_SMOOTHING = 1.0
# Each batch holds thousands of symbols, so EM's step may stay long for this many of them.
_HALVED = 1000
# The full steps up to each checkpoint.
MARKS = list(accumulate(policy.STEPS))
Course = Iterator[TensorNetwork]


class Trial(NamedTuple):
    """A fit at its best checkpoint, its validation NLL per symbol, and why it went no further."""

    chain: Any
    nll: float = math.inf
    checkpoint: int = 0
    status: str = BUDGET


@dataclass
class Pieces:
    """Some sequences, cut to a `width`. `shares` are those of the symbols."""

    data: Sequences
    width: int
    shares: np.ndarray

    @cached_property
    def rows(self) -> Rows:
        return self.data.cut(self.width).padded()

    @cached_property
    def objective(self) -> SequenceNLL:
        return SequenceNLL(self.rows)

    @cached_property
    def _mean_length(self) -> float:
        return float(lengths_of(self.rows).mean())

    def step_cost(self, spec: Spec, count: int | None = None) -> float:
        """Of a gradient on so many rows, or on all. Each position loads the core's slices anew."""
        rows, family, count = self.rows, spec.family, min(len(self.rows), count or len(self.rows))
        vector, matrix, _ = policy.node_costs(spec._replace(rank=spec.rank + 1))
        node = matrix if family.purified or (family.squared and rows.has_gaps) else vector
        loads = min(self.data.size, count) * (
            150 + 2 * (spec.rank * family.dtype.itemsize / 8) ** 2
        )
        norm = (2.5e4 + self.data.size * matrix) * family.squared
        return 1e-9 * (count * self._mean_length * node + len(rows.sizes) * (loads + norm) + 1e5)

    def round_cost(self, spec: Spec) -> float:
        return round_length(self.rows) * self.step_cost(spec, batch_rows(self.rows))

    def _smoothing(self, like: TensorNetwork, total: float) -> Callable[[np.ndarray], np.ndarray]:
        """From counts that have been divided by `total` to smoothed parameters."""
        weight = _SMOOTHING / total
        prior = weight * shared_starts.independent(like.family, like.rank, self.shares).params
        maximise = m_step(like, policy.BACKOFF * weight)
        return lambda counts: maximise(np.add(counts, prior, out=counts))

    def in_batches(self, chain: TensorNetwork, rng: np.random.Generator) -> Course:
        rows, gaps = self.rows, policy.ROUNDS
        if chain.family.squared:
            return momentum_descent(chain, rows, gaps, rng, objective=SequenceNLL)
        update, kept = self._smoothing(chain, rows.total), policy.keeps_batches(rows, 1)
        return online_em(chain, rows, update, gaps, rng, kept, halved=_HALVED)

    def in_full_steps(self, chain: TensorNetwork, marks: Sequence[int]) -> Course:
        fits: Iterator[Fit] = lbfgs(chain, self.objective)
        if chain.family.nonnegative:
            fits = em(chain, self.objective, update=self._smoothing(chain, len(self.data.codes)))
        for step, fit in enumerate(islice(fits, marks[-1] + 1)):
            if step in marks or fit.status != BUDGET:
                yield fit.network


def race(
    courses: Sequence[Course], valid: Pieces, checkpoints: range, spend: Callable[[int], None]
) -> Trial:
    """From the first of the `checkpoints` on, a start drops out if it gains too little to win.

    `spend` hears of each checkpoint that a start reaches.
    """
    running, best = [(course, Trial(None)) for course in courses], Trial(None)

    def advanced(course: Course) -> tuple[Any, float]:
        return (chain := next(course, None)), valid.objective.loss(chain) if chain else math.inf

    for checkpoint in range(checkpoints.stop):
        found, going = spread(advanced, [course for course, _ in running]), []
        lowest = min(best.nll, *(nll for _, nll in found))
        for (course, own), (chain, nll) in zip(running, found, strict=True):
            spend(checkpoint)
            gain = own.nll - nll
            own = Trial(chain, nll, checkpoint) if gain > 0 or not own.chain else own
            slow = not gain > max(_TOLERANCE * nll, (nll - lowest) / 4)
            if chain and not (slow and checkpoint in checkpoints):
                going.append((course, own))
            else:
                own = own._replace(status=VALIDATED if chain else CONVERGED)
            best = own if own.nll <= best.nll else best
        if not (running := going):
            break
    return best
