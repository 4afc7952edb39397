"""The closest fit of one model, outside an experiment, on a budget set by the table's size."""

import math
from functools import partial

import numpy as np

from tnexp.fitting import policy
from tnexp.fitting.policy import Method
from tnexp.fitting.prepared import Prepared
from tnexp.fitting.search import explore, search
from tnexp.fitting.settings import Budget, Sweeping
from tnexp.fitting.smoothed import Recipe, at
from tnexp.fitting.spec import Spec, ancestry
from tnexp.fitting.swept import fit_by_sweeps
from tnexp.fitting.tensors import compress
from tnexp.models.families import FAMILIES, TENSOR_FAMILIES
from tnexp.models.topology import Topology
from tnexp.optimise.objectives import KL, NLL
from tnexp.optimise.protocols import Fit, settle


def closest_fit(
    spec: Spec, nll: NLL, topology: Topology, effort: float, rng: np.random.Generator
) -> tuple[Fit, Method]:
    rows, family = nll.rows, spec.family
    policy.require_room([spec := spec.capped(rows.sizes, topology)], rows)
    # An LPS is swept as the Born machine that it contains, and grown from there.
    names = (name for name in (spec.name, *family.contains) if FAMILIES[name].born)
    born = Spec(next(names, spec.name), spec.rank)
    method = policy.method_for(born.family, rows, topology.shape)
    if method is Method.MINIBATCHES:
        # A trace of smoothing keeps rare labels alive between batches; the full steps remove it.
        start = at(Recipe(spec, topology, 0.01).checkpoints(Prepared(rows), rng))
        start = start if spec.family.factored else start.unfactored()
        steps = policy.finishing_steps(spec, rows, effort)
        return settle(policy.optimiser_for(family), start, nll, steps, 1e-6), method
    if method is Method.SWEEPS:
        fit = fit_by_sweeps(born, nll, Sweeping(passes=math.ceil(Sweeping.passes * effort)), rng)
        growth = Budget(starts=0, growths=1, kicks=0, screen=0, polish=100)
        return search(spec, nll, [fit.network], growth, rng) if family.purified else fit, method
    return climb(spec, nll, effort, rng, topology), method


def climb(
    spec: Spec, objective: NLL, effort: float, rng: np.random.Generator,
    topology: Topology | None = None,
) -> Fit:  # fmt: skip
    """Search the model's whole ancestry, as an experiment would."""
    rows, tensor, fits = objective.rows, isinstance(objective, KL), dict[Spec, Fit]()
    cheap = (ladder := policy.ladder_to(spec, rows)) is None
    rungs = ancestry([spec], ladder, TENSOR_FAMILIES if tensor else FAMILIES)
    effort *= policy.COMPLEX_EFFORT if spec.family.complex and cheap and not tensor else 1
    find = compress if tensor else partial(search, attempt=partial(explore, topology=topology))
    for rung, parents in rungs.items():
        budget = policy.rung_budget(rung, rows, effort, len(rungs), rung == spec, tensor, cheap)
        fits[rung] = find(rung, objective, [fits[each].network for each in parents], budget, rng)
    return fits[spec]
