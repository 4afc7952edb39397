"""Sweeps for a Born machine (Han et al., arXiv:1709.01662): its loss, and a schedule for it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tnexp.data.rows import Rows
from tnexp.errors import InputError
from tnexp.models.chain import Chain
from tnexp.models.gauge import right_canonical
from tnexp.training import moves
from tnexp.training.fit import BUDGET, Fit, best_of
from tnexp.training.lbfgs import lbfgs, minimise
from tnexp.training.model import Model
from tnexp.training.sweeps import Merged, sweep
from tnexp.training.target import Target


@dataclass(frozen=True)
class Schedule:
    """How long to sweep.

    passes  from one end of the chain to the other
    steps   L-BFGS steps on each pair of cores
    noise   the variance of random factors on the rows' weights, at first; they fade to none.
            They let amplitudes change sign, which the likelihood alone never allows.
    cutoff  the share of a pair's squared norm that the last passes may cut to shrink its bond
    polish  L-BFGS steps on the whole chain at the end, to repair what truncation cost
    taper   above this rank, polish falls as taper / rank; 0 keeps it
    """

    passes: int = 16
    steps: int = 3
    noise: float = 0.0
    cutoff: float = 1e-10
    polish: int = 40
    taper: int = 0

    def __post_init__(self) -> None:
        if min(self.passes, self.steps) < 1 or min(vars(self).values()) < 0:
            raise InputError("passes and steps must be 1 or more, and the others 0 or more")

    @property
    def early(self) -> int:
        """The passes over which the noise fades. The cutoff applies after them."""
        return int(0.9 * self.passes)


class BornLoss:
    """The NLL of complete rows. The other cores are isometries, so Z is the pair's squared norm."""

    def __init__(self, rows: Rows, steps: int, rng: np.random.Generator) -> None:
        self._columns, self._sizes = np.ascontiguousarray(rows.codes.T, np.int32), rows.sizes
        self._weights, self._steps, self._rng = rows.weights, steps, rng
        self.noise = 0.0

    def edge(self) -> np.ndarray:
        return np.ones((len(self._weights), 1), np.float32)

    def advance(self, environment: np.ndarray, core: np.ndarray, site: int) -> np.ndarray:
        out = np.empty((len(environment), core.shape[2]), core.dtype)
        for symbol in range(core.shape[1]):
            rows = self._columns[site] == symbol
            out[rows] = environment[rows] @ np.ascontiguousarray(core[:, symbol])
        # A row's scale shifts its log-probability by a constant, which the gradient ignores.
        parts = out.view(out.real.dtype)
        lengths = np.sqrt(np.einsum("nb,nb->n", parts, parts))
        return out / np.where(lengths > 0, lengths, 1)[:, None]

    def improve(self, pair: np.ndarray, left: np.ndarray, right: np.ndarray, site: int) -> Merged:
        first, second = self._sizes[site : site + 2]
        symbols = self._columns[site] * second + self._columns[site + 1]
        order = np.argsort(symbols, kind="stable")
        left, right, weights = left[order], right[order], self._weights[order]
        if self.noise:
            # No weight may vanish, or the split would cut its row off for good.
            shapes = weights / weights.min() / self.noise
            weights = self._rng.gamma(shapes) + 0.05 * shapes
        weights = (weights / weights.sum()).astype(pair.real.dtype)
        ends = np.searchsorted(symbols[order], np.arange(first * second + 1)).tolist()
        groups = [(k, slice(a, b)) for k, (a, b) in enumerate(pairwise(ends)) if a < b]
        shape = (first * second, left.shape[1], right.shape[1])
        half, double = np.empty(right.shape, pair.dtype), np.promote_types(pair.dtype, float)

        def objective(params: np.ndarray) -> tuple[float, np.ndarray]:
            """A row that truncation has made impossible has no gradient, and is left out here."""
            length = math.sqrt(params @ params)
            matrices = (params / length).view(double).reshape(shape).astype(pair.dtype, copy=False)
            for k, rows in groups:
                np.matmul(left[rows], matrices[k], out=half[rows])
            amplitudes = np.einsum("nb,nb->n", half, right)
            amplitudes[np.abs(amplitudes) < 1e-30] = 1
            pulls, gradient = (weights / amplitudes)[:, None] * right, matrices
            for k, rows in groups:
                gradient[k] -= (left[rows].T @ pulls[rows]).conj()
            nll = -2 * float(weights @ np.log(np.abs(amplitudes), dtype=float))
            return nll, np.multiply(gradient, 2 / length, dtype=double).view(float).ravel()

        blocks = (pair / np.linalg.norm(pair)).reshape(shape[1], shape[0], shape[2]).swapaxes(0, 1)
        params = np.ascontiguousarray(blocks, double).view(float).ravel()
        params, _, _ = minimise(objective, params, np.ones(len(params)), self._steps, 0.0)
        blocks = params.view(double).reshape(shape).swapaxes(0, 1)
        return Merged(blocks.astype(pair.dtype, order="C").reshape(pair.shape))


def born_passes(
    start: Chain, rows: Rows, most: int, schedule: Schedule, rng: np.random.Generator
) -> Iterator[tuple[Chain, str | None]]:
    """The chain after each pass, and why the sweeps broke off, if they did.

    The early passes cut nothing: while the rows are improbable, their share of the norm is below
    any cutoff. If they are noisy, single precision is enough for them, and twice as fast.
    """
    loss, chain, early = BornLoss(rows, schedule.steps, rng), start, schedule.early
    double = start.cores[0].dtype
    single = np.complex64 if start.family.complex else np.float32
    # The first two passes are quiet: they only have to get away from the start.
    noises = [schedule.noise * (1 - k / early) * (k > 1) for k in range(early)]
    phases = [
        (single if schedule.noise else double, 0.0, noises),
        (double, schedule.cutoff, [0.0] * (schedule.passes - early)),
    ]
    for dtype, cutoff, levels in phases:
        # Single precision rounds unused amplitudes to 0, where no gradient can reach them.
        cores = [core + 1e-8 * rng.standard_normal(core.shape) for core in chain.cores]
        cores = [core.astype(dtype) for core in right_canonical(cores)]
        passes = sweep(cores, loss, most, [cutoff] * len(levels))
        for level in levels:
            loss.noise = level
            cores, _, failure = next(passes)
            chain = Chain(start.family, [core.astype(double) for core in cores])
            yield chain, failure
            if failure:
                return


def fit_by_sweeps(
    model: Model, target: Target, schedule: Schedule, rng: np.random.Generator
) -> Fit:
    """Sweep from noisy cores of full rank, since bonds grown from rank 1 stall; then polish."""
    bonds = model.family.bonds(target.sizes, model.rank)
    start = moves.random_chain(model.family, target, bonds, 1, rng, 0.1)
    best = Fit(start, math.inf, BUDGET)
    passes = born_passes(start, target.rows, model.rank, schedule, rng)
    for number, (chain, failure) in enumerate(passes):
        if failure or number >= schedule.early:
            best = best_of(Fit(chain, target.loss(chain), BUDGET), best)
        if failure:
            return best._replace(status=failure)
    share = min(1.0, schedule.taper / model.rank) if schedule.taper else 1.0
    return lbfgs(best.chain, target, math.ceil(share * schedule.polish), 1e-7)
