"""The closest fit of one model, outside an experiment: its whole ancestry, on a budget by size."""

import numpy as np

from tnexp.training.fit import Fit
from tnexp.training.model import Model, ancestry, require_room
from tnexp.training.search import Budget, search
from tnexp.training.target import Target

# The estimated CPU seconds for optional tries: at the model asked for, and at all its ancestors.
_LAST, _BEFORE = 2.0, 3.0


def closest_fit(model: Model, target: Target, effort: float, rng: np.random.Generator) -> Fit:
    require_room([model], target.rows)
    tensor = target.tensor is not None
    # A rank beyond the largest bond that the sizes allow changes nothing.
    model = model._replace(
        rank=max(model.family.bonds(target.sizes, model.rank, model.purification))
    )
    small = model.rank <= 16 and model.step_cost(target.rows) < 0.01
    ladder = None if small else [4**k for k in range(1, 8) if 4**k <= model.rank / 2]
    fits: dict[Model, Fit] = {}
    models = ancestry([model], ladder, tensor)
    for rung, parents in models.items():
        screen = 500 if tensor else 40 if rung.family.nonnegative else 70
        seconds = effort * (_LAST if rung == model else _BEFORE / len(models))
        tries = int(min(80 * effort, seconds / (screen * rung.step_cost(target.rows))))
        polish = (3000 if tensor else 400) if rung == model and tries else screen
        starts = tries // (2 if tensor else 5)
        budget = Budget(starts, 1, tries - starts, screen, polish, 1e-3 if tensor else 3e-4)
        fits[rung] = search(rung, target, [fits[parent].chain for parent in parents], budget, rng)
    return fits[model]
