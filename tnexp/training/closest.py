"""The closest fit of one model, outside an experiment, on a budget set by the table's size."""

import math
from collections import deque

import numpy as np

from tnexp.training import smoothed
from tnexp.training.born_sweeps import Schedule, fit_by_sweeps
from tnexp.training.em import em
from tnexp.training.fit import Fit
from tnexp.training.lbfgs import lbfgs
from tnexp.training.methods import Method, method_for
from tnexp.training.model import Model, ancestry, require_room
from tnexp.training.search import Budget, search
from tnexp.training.target import Target

# The estimated CPU seconds for optional tries: at the model asked for, and at all its ancestors.
_LAST, _BEFORE = 2.0, 3.0


def closest_fit(
    model: Model, target: Target, effort: float, rng: np.random.Generator
) -> tuple[Fit, Method]:
    rows, tensor = target.rows, target.tensor is not None
    model = model.capped(rows.sizes)
    require_room([model], rows)
    if not tensor and method_for(model, rows) is Method.MINIBATCHES:
        # A trace of smoothing keeps rare labels alive between batches; the full steps remove it.
        start = deque(smoothed.stages(model, rows, 0.01, "sticky", rng), maxlen=1).pop()
        steps = int(np.clip(10 * effort / model.step_cost(rows), 8, 400))
        return (em if model.family.nonnegative else lbfgs)(
            start, target, steps, 1e-6
        ), Method.MINIBATCHES
    born = Model("bm_complex" if model.family.complex else "bm_real", model.rank)
    if model.family.squared and not tensor and method_for(born, rows) is Method.SWEEPS:
        schedule = Schedule(passes=math.ceil(Schedule.passes * effort))
        fit = fit_by_sweeps(born, target, schedule, rng)
        if model.family.purified:
            fit = search(model, target, [fit.chain], Budget(0, 1, 0, 0, 100), rng)
        return fit, Method.SWEEPS
    return _climb(model, target, effort, rng), Method.FULL_BATCH


def _climb(model: Model, target: Target, effort: float, rng: np.random.Generator) -> Fit:
    """Search the model's whole ancestry, as an experiment would."""
    tensor = target.tensor is not None
    small = model.rank <= 16 and model.step_cost(target.rows) < 0.01
    ladder = None if small else [4**k for k in range(1, 8) if 4**k <= model.rank / 2]
    fits: dict[Model, Fit] = {}
    models = ancestry([model], ladder, tensor)
    for rung, parents in models.items():
        screen = 500 if tensor and small else 40 if rung.family.nonnegative else 70
        seconds = effort * (_LAST if rung == model else _BEFORE / len(models))
        tries = int(min(80 * effort, seconds / (screen * rung.step_cost(target.rows))))
        polish = (3000 if tensor and small else 300) if rung == model else screen // 2
        starts = tries // (2 if tensor else 5)
        budget = Budget(starts, 1, tries - starts, screen, polish, 1e-3 if tensor else 3e-4)
        fits[rung] = search(rung, target, [fits[parent].chain for parent in parents], budget, rng)
    return fits[model]
