"""The settings, and the cells that follow from them."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import model_validator

from tnexp.experiments.base import Labels, Plan
from tnexp.experiments.compression.work import search_tensor, verify_chain
from tnexp.experiments.ladder import Ladder, model_labels
from tnexp.experiments.separations.witnesses import CHAINS, MATRICES, witness
from tnexp.fitting.spec import Spec
from tnexp.models.families import TENSOR_FAMILIES
from tnexp.models.network import TensorNetwork
from tnexp.optimise.objectives import EXACT_KL, KL
from tnexp.runner.cells import Cell
from tnexp.runner.config import Names, Sizes, one_of


class Separations(Ladder):
    witnesses: Annotated[Names, one_of("witness", [*CHAINS, *MATRICES])]
    sizes: Sizes
    models: Annotated[Names, one_of("model", TENSOR_FAMILIES)]

    @model_validator(mode="after")
    def _is_feasible(self) -> Separations:
        if not 2 <= min(self.sizes) <= max(self.sizes) <= 8:
            raise ValueError("sizes: a witness has 2 to 8 bits on each side")
        if not any(models for _, _, models in self._cases()):
            raise ValueError("these witnesses have none of these models at these ranks")
        return self

    def _cases(self) -> Iterator[tuple[str, int, dict[Spec, TensorNetwork | None]]]:
        """Each witness and size, with its models: those to fit, and those that are constructed."""
        for name in self.witnesses:
            for size in self.sizes if name in CHAINS else [len(MATRICES[name].tensor)]:
                tensor, exact, bounds = witness(name, size)
                # A family's curve ends at its construction, or where every tensor is exact.
                ends = dict.fromkeys(bounds, math.isqrt(tensor.size) + 1)
                ends |= {
                    chain.family.name: chain.rank for chain in exact if chain.family.name in ends
                }
                models: dict[Spec, TensorNetwork | None] = {
                    m: None for m in self.specs(self.ranks) if m.rank < ends.get(m.name, 0)
                }
                for chain in exact:
                    if chain.family.name in self.models and chain.rank in self.ranks:
                        models[Spec(chain.family.name, chain.rank, chain.purification)] = chain
                yield name, size, models

    def grid(self) -> list[Labels]:
        return [
            {"witness": name, "size": size, **model_labels(model)}
            for name, size, models in self._cases()
            for model in models
        ]

    def extras(self, labels: Labels) -> Labels:
        return {"bound": witness(labels["witness"], labels["size"]).bounds.get(labels["model"])}

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        plan = Plan()
        for name, size, models in self._cases():
            tensor, place = witness(name, size).tensor, f"{name}/{size}"
            objective = KL(tensor)
            fitted = [m for m, chain in models.items() if not chain]
            data = plan.data[place] = objective.rows.digest()
            plan.allow_training(name, objective.rows, "kl")
            cells = self.climb(
                place, data, objective, fitted, partial(partial, search_tensor, tensor), place
            )
            for model, chain in models.items():
                if chain:
                    work = partial(verify_chain, tensor, chain)
                    identity = [data, chain.params.tolist()]
                    cells[model] = Cell(
                        f"{place}/{model}/exact", work, identity, self.seed, group=place
                    )
                plan.cells.append(cells[model])
        return plan

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        solved = frame.assign(rank=frame["rank"].where(frame["kl"] < EXACT_KL))
        table = solved.pivot_table("rank", ["witness", "size"], "model", aggfunc="min", sort=False)
        table = table.map(lambda rank: "-" if np.isnan(rank) else f"{rank:.0f}")
        return table.rename_axis(index=[None, None], columns="first rank with KL < 1e-13")
