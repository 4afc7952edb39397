"""Choosing a shared chain: all families climb through the ranks while validation rewards that."""

import math
from typing import Any

import numpy as np

from tnexp.data.ragged import Sequences
from tnexp.data.rows import MISSING
from tnexp.errors import InputError
from tnexp.fitting import policy, shared_starts
from tnexp.fitting.settings import FitOptions
from tnexp.fitting.shared_training import MARKS, Pieces, Trial, race
from tnexp.fitting.smoothed import at
from tnexp.fitting.spec import Spec
from tnexp.fitting.validated import Progress
from tnexp.limits import require_memory
from tnexp.models.families import TABLE_FAMILIES
from tnexp.models.network import TensorNetwork
from tnexp.optimise.protocols import BUDGET

# The kernel needs many rows side by side. So sequences are cut to the first length, and for the
# search, unless most are as short as the second, to the third: twice that for a squared family.
_LONG, _WHOLE, _SHORT = 512, 128, 32
# The most entries of a core that is chosen unasked, and the most symbols in a full step.
_ENTRIES, _SYMBOLS = 2**20, 1_000_000
# Twice the size must gain this share of the NLL, and so many nats on all validation pieces.
_THRIFT, _LUCK = 3e-4, 1.0
# Squared families may spend this share of the budget.
_SQUARED_SHARE = 0.4
# In seconds: a fit that is always worth a try, and the dearest full step of a squared family.
_CHEAP, _FULL_STEP = 0.15, 0.01
# The first checkpoint at which a start may drop out, and the last unless the fit is cheap.
_EARLIEST, _SCREEN, _LAST = 3, 5, len(MARKS) - 1


class _Search:
    """Its costs are estimated seconds, as in `policy.py`."""

    def __init__(self, data: Sequences, options: FitOptions, progress: Progress) -> None:
        self.options = options
        self.progress = progress
        self.rng = np.random.default_rng(options.seed)
        total, self.spent, self.trials = len(data.codes), 0.0, dict[Spec, Trial]()
        self.budget = options.effort * 8 * max(1, total / 20_000) ** 0.4
        counts = np.bincount(data.codes + 1, minlength=data.size + 1)[1:] + 1
        self.shares, usual = counts / counts.sum(), int(np.median(data.lengths[data.lengths > 0]))
        # There should be ten pieces at least, and not much padding.
        width = min(_LONG, max(_WHOLE, 4 * usual), max(8, total // 10) if len(data) < 10 else total)
        data = data.cut(width)
        order = self.rng.permutation(np.flatnonzero(data.counts(data.codes != MISSING)))
        aside = int(len(order) * min(1 / policy.FOLDS, _SYMBOLS / 5 / total))
        some = int(len(order) * _SYMBOLS / total)

        def pieces(rows: np.ndarray, most: int = width) -> Pieces:
            return Pieces(data.take(rows), min(most, width), self.shares)

        self.validated, self.every = aside > 0, pieces(order[:some])
        self.valid, self.long = pieces(order[: aside or None]), pieces(order[aside:][:some])
        cuts = (_WHOLE, _WHOLE) if usual <= _WHOLE else (_SHORT, 2 * _SHORT)
        self.short = [pieces(order[aside:], most) for most in cuts]

    def merit(self, spec: Spec) -> float:
        chain, nll = self.trials[spec][:2]
        return nll + (_THRIFT * nll + _LUCK / len(self.valid.data.codes)) * math.log2(
            chain.n_params
        )

    @property
    def best(self) -> Spec:
        return min((s for s in self.trials if self.options.model in (None, s.name)), key=self.merit)

    def takes_full_steps(self, spec: Spec) -> bool:
        return (
            spec.family.squared and self.short[1].step_cost(spec) < _FULL_STEP * self.options.effort
        )

    def cost(self, spec: Spec, checkpoint: int) -> float:
        """Of one start, up to a checkpoint."""
        train = self.short[spec.family.squared]
        looks = (checkpoint + 1) * self.valid.step_cost(spec) / 3
        if self.takes_full_steps(spec):
            return looks + 2 * [0, *MARKS][checkpoint + 1] * train.step_cost(spec)
        return looks + sum(policy.ROUNDS[: checkpoint + 1]) * train.round_cost(spec)

    def spend(self, cost: float) -> None:
        self.spent += cost
        self.progress(self.spent, max(self.spent, self.budget))

    def train(self, spec: Spec, starts: list[TensorNetwork], last: int) -> Trial:
        train, full = self.short[spec.family.squared], self.takes_full_steps(spec)
        courses = [
            train.in_full_steps(start, [2 * m for m in MARKS])
            if full
            else train.in_batches(start, rng)
            for start, rng in zip(starts, self.rng.spawn(len(starts)), strict=True)
        ]

        def spend(checkpoint: int) -> None:
            self.spend(self.cost(spec, checkpoint) - self.cost(spec, checkpoint - 1))

        return race(courses, self.valid, range(_EARLIEST, last + 1), spend)

    def fit(self, spec: Spec) -> Trial:
        """It starts from its family at a lower rank, from a simpler family, and afresh."""
        lower = [other for other in self.trials if other.name == spec.name and other < spec]
        names = spec.family.contains or ("hmm",) * spec.family.squared
        simpler = [Spec.of(name, spec.rank, spec.purification) for name in names]
        known = [self.trials[other] for other in simpler if other in self.trials]
        if simpler and not known:
            plain = Spec("hmm", spec.rank)
            known = [self.trials.get(plain) or self.fit(plain)]
        parents = [self.trials[other] for other in sorted(lower)[-1:]]
        parents += sorted(known, key=lambda trial: trial.nll)[:1]
        starts = [shared_starts.grown(spec, parent.chain, self.rng) for parent in parents]
        starts += shared_starts.spectral(spec, self.short[1].rows, self.rng)
        cheap = _CHEAP * self.options.effort
        count = 2 * round(np.clip(cheap / self.cost(spec, _SCREEN), 1, 3 * self.options.effort))
        if self.options.rank and self.cost(spec, _SCREEN) < self.budget / 25:  # no climb to pay for
            count = max(count, 4)
        for turn in range(max(1, count - len(starts))):
            starts.append(shared_starts.fresh(spec, self.shares, turn, self.rng))
        self.trials[spec] = self.train(
            spec, starts, _LAST if self.cost(spec, _LAST) < cheap else _SCREEN
        )
        return self.trials[spec]

    def climb(self) -> None:
        """All families double their rank side by side. One that is not cheap must keep gaining."""
        options, squared, previous = self.options, 0.0, list[Spec]()
        most = math.sqrt(_ENTRIES / len(self.shares)) if self.validated else 1
        names = [options.model] if options.model else TABLE_FAMILIES
        for rank in [options.rank] if options.rank else [2**k for k in range(8) if 2**k <= most]:
            tried: list[Spec] = []
            for name in names[:1] if rank == 1 else names:
                spec, before = Spec.of(name, rank, options.purification), self.spent
                cost, left = 2 * self.cost(spec, _SCREEN), self.budget - self.spent
                if spec.family.squared and not options.model:
                    left = min(left, _SQUARED_SHARE * self.budget - squared) / 2
                wanted = cost < 4 * _CHEAP * options.effort or self.promises(spec, previous)
                if not (previous or tried) or (wanted and cost < 0.7 * left):
                    tried.append(spec)
                    self.fit(spec)
                    squared += (self.spent - before) * spec.family.squared
            if not (previous := tried) or rank >= max(16, 8 * self.best.rank):
                break
        best = self.best  # if the rank above it was no better, the optimum may lie between
        passed = best.rank >= 4 and best._replace(rank=2 * best.rank) in self.trials
        for rank in (best.rank * 3 // 4, best.rank * 3 // 2) * passed:
            if (
                2 * self.cost(spec := best._replace(rank=rank), _SCREEN)
                < (self.budget - self.spent) / 4
            ):
                self.fit(spec)

    def promises(self, spec: Spec, previous: list[Spec]) -> bool:
        """Whether its family, one rung down, gained on all lower ranks and all simpler families."""
        own, model = spec._replace(rank=previous[0].rank if previous else 1), self.options.model
        if own.rank <= 2 and spec.name == (model or "hmm"):  # parity gains only all at once
            return True
        if own not in previous:
            return own.rank == 1 and spec.name in (*policy.NONNEGATIVE, policy.RIVAL)
        simpler = previous[: previous.index(own)]
        rivals = (s for s in self.trials if s.rank < own.rank or s in simpler)
        return all(self.merit(own) < self.merit(s) for s in rivals if model in (None, s.name))

    def finished(self, spec: Spec) -> Trial:
        """It goes on if it was cut short, then on long pieces, and last on all of them."""
        trial, share = self.trials[spec], max(self.budget - self.spent, self.budget / 5)
        if trial.status == BUDGET:
            last = max(k for k in range(_LAST + 1) if k <= _EARLIEST or self.cost(spec, k) < share)
            trial = min(trial, self.train(spec, [trial.chain], last), key=lambda each: each.nll)
        step = self.long.step_cost(spec)
        if len(self.long.rows.sizes) > len(self.short[spec.family.squared].rows.sizes):
            marks = [mark for mark in MARKS if mark * step < share / 2] or MARKS[:1]
            course = self.long.in_full_steps(trial.chain, marks)
            found = race(
                [course],
                self.valid,
                range(1, len(marks)),
                lambda k: self.spend(policy.STEPS[k] * step),
            )
            trial = min(trial, found._replace(status=trial.status), key=lambda each: each.nll)
        steps = min(MARKS[trial.checkpoint] // 2, int(1 / step)) if spec.family.squared else 3
        return trial._replace(chain=at(self.every.in_full_steps(trial.chain, [steps])))


def fit_shared(
    data: Sequences, options: FitOptions, progress: Progress = lambda *_: None
) -> tuple[Any, dict[str, Any]]:
    """A `SharedChain`, and facts about its training."""
    if options.model not in (None, *TABLE_FAMILIES):
        raise InputError(
            f"{options.model} can be negative; choose from {', '.join(TABLE_FAMILIES)}"
        )
    # For two starts side by side: 60 copies of the core, and a tape of the fewest rows.
    spec, longest = options.with_defaults("hmm", 1), min(_LONG, int(data.lengths.max()))
    tape = 64 * longest * spec.rank ** (1 + spec.family.squared)
    needed = (60 * data.size * spec.purification * spec.rank**2 + tape) * spec.family.dtype.itemsize
    require_memory(needed, f"{spec.name} at rank {spec.rank:,}", "choose a lower rank")
    search = _Search(data, options, progress)
    search.climb()
    trial = search.finished(search.best)
    if not search.validated:
        return trial.chain, {"status": "not validated: too few symbols to set any aside"}
    return trial.chain, {"valid_nll": trial.nll, "status": trial.status}
