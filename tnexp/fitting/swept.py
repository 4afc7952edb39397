"""Fitting a Born machine by two-site sweeps: noisy passes, quiet ones, and a polish."""

import math
from collections.abc import Iterator

import numpy as np

from tnexp.fitting import moves
from tnexp.fitting.settings import Sweeping
from tnexp.fitting.spec import Spec
from tnexp.models.gauge import right_canonical
from tnexp.models.network import TensorNetwork
from tnexp.optimise.born_pairs import BornPairs
from tnexp.optimise.lbfgs import lbfgs
from tnexp.optimise.objectives import NLL
from tnexp.optimise.protocols import BUDGET, Fit, best_of, settle
from tnexp.optimise.sweeps import sweep


def born_passes(
    chain: TensorNetwork, objective: NLL, most: int, how: Sweeping, rng: np.random.Generator
) -> Iterator[Fit]:
    """An `Optimiser` whose step is a pass, with bonds of at `most` that size.

    The early passes cut nothing: while the rows are improbable, their share of the norm is below
    any cutoff. If they are noisy, single precision and a rough split are enough for them.
    """
    yield Fit(chain)
    loss, family = BornPairs(objective.rows, chain.topology.columns, how.steps, rng), chain.family
    single = np.complex64 if family.complex else np.float32
    # The first two passes are quiet: they only have to get away from the start.
    noises = [how.noise * (1 - k / how.early) * (k > 1) for k in range(how.early)]
    phases = [
        (single if how.noise else family.dtype, 0.0, noises),
        (family.dtype, how.cutoff, [0.0] * (how.passes - how.early)),
    ]
    for dtype, cutoff, levels in phases:
        # Single precision rounds unused amplitudes to 0, where no gradient can reach them.
        cores = [core + 1e-8 * rng.standard_normal(core.shape) for core in chain.cores]
        cores = [core.astype(dtype) for core in right_canonical(cores)]
        passes = sweep(cores, loss, most, [cutoff] * len(levels), rough=any(levels))
        for loss.noise in levels:
            cores, _, failure = next(passes)
            yield Fit(chain := chain.with_cores(cores), status=failure or BUDGET)
            if failure:
                return


def fit_by_sweeps(spec: Spec, objective: NLL, how: Sweeping, rng: np.random.Generator) -> Fit:
    """Sweep from noisy cores of full rank, since bonds grown from rank 1 stall; then polish."""
    best = Fit(moves.random_start(spec.blank(objective.rows.sizes), objective, rng, 0.1))
    for number, fit in enumerate(born_passes(best.network, objective, spec.rank, how, rng)):
        if fit.status != BUDGET or number > how.early:
            best = best_of(fit._replace(loss=objective.loss(fit.network)), best)
        if fit.status != BUDGET:
            return best._replace(status=fit.status)
    share = min(1.0, how.taper / spec.rank) if how.taper else 1.0
    return settle(lbfgs, best.network, objective, math.ceil(share * how.polish), 1e-7)
