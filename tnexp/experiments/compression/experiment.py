"""The settings, and the cells that follow from them."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import model_validator

from tnexp.experiments.base import Labels, Plan
from tnexp.experiments.compression.work import search_tensor
from tnexp.experiments.ladder import Ladder, model_labels
from tnexp.fitting.spec import Spec
from tnexp.models.families import TENSOR_FAMILIES
from tnexp.optimise.objectives import KL
from tnexp.runner.cells import digest, generator
from tnexp.runner.config import Indices, Names, Whole, one_of

SHAPES = {"matrix20": (20, 20), "binary8": (2,) * 8}


def random_tensor(shape: str, instance: int, seed: int) -> np.ndarray:
    """Entries uniform in [0, 1], normalised."""
    tensor = generator(seed, f"{shape}/{instance}").random(SHAPES[shape])
    return tensor / tensor.sum()


class Compression(Ladder):
    shapes: Annotated[Names, one_of("shape", SHAPES)]
    instances: Indices
    tensor_seed: Whole = 0
    models: Annotated[Names, one_of("model", TENSOR_FAMILIES)]
    expect: list[Literal["paper", "reference"]] = []

    @model_validator(mode="after")
    def _has_a_rank(self) -> Compression:
        if not any(map(self._models, self.shapes)):
            raise ValueError("ranks: matrix20 takes 1 to 19, and binary8 takes 1 to 15")
        return self

    def _models(self, shape: str) -> list[Spec]:
        """Ranks stop below the one at which every model is exact."""
        full = math.isqrt(math.prod(SHAPES[shape]))
        return self.specs(rank for rank in self.ranks if rank < full)

    def grid(self) -> list[Labels]:
        labels = {shape: list(map(model_labels, self._models(shape))) for shape in self.shapes}
        return [
            {"shape": shape, "instance": instance, **model}
            for instance in self.instances
            for shape in self.shapes
            for model in labels[shape]
        ]

    def extras(self, labels: Labels) -> Labels:
        """The paper's count of real parameters, with no bond trimmed."""
        model, sizes = Spec.of_row(labels), SHAPES[labels["shape"]]
        entries = sizes[0] * (2 * model.rank + (len(sizes) - 2) * model.rank**2)
        return {"n_params": entries * model.purification * (2 if model.family.complex else 1)}

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        plan, hashes = Plan(), {shape: list[str]() for shape in self.shapes}
        for instance in self.instances:
            for shape in self.shapes:
                tensor = random_tensor(shape, instance, self.tensor_seed)
                name = f"{shape}/{instance}"
                objective, models = KL(tensor), self._models(shape)
                hashes[shape].append(objective.rows.digest())
                work = partial(partial, search_tensor, tensor)
                found = self.climb(name, hashes[shape][-1], objective, models, work, group=name)
                plan.cells += [found[model] for model in models]
                plan.allow_training(shape, objective.rows, "kl")
        plan.data = {shape: digest(each)[:16] for shape, each in hashes.items()}
        return plan

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        ranks = sorted(set(frame["rank"]))
        shown = frame[frame["rank"].isin(ranks[1::2][:7] if len(ranks) > 7 else ranks)]
        means = shown.groupby(["shape", "model", "rank", "purification"], sort=False, dropna=False)
        best = means["kl"].mean().groupby(["shape", "model", "rank"], sort=False).min()
        table = best.clip(lower=1e-17).apply(np.log10).unstack("rank", sort=False)
        return table.rename_axis(index=[None, None], columns="log10 mean KL at rank")
