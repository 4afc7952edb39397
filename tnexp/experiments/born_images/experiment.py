"""The settings, and the cells that follow from them."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import pandas as pd

from tnexp.data.benchmarks import BARS, binary_images
from tnexp.experiments.base import Experiment, Labels, Plan
from tnexp.experiments.born_images import checks
from tnexp.experiments.born_images.work import fit_born, image_rows
from tnexp.fitting.settings import Sweeping
from tnexp.fitting.spec import Spec
from tnexp.runner.cells import Cell
from tnexp.runner.config import Names, Sizes, one_of


class BornImages(Experiment):
    datasets: Names
    models: Annotated[Names, one_of("model", ["bm_real", "bm_complex"])] = ["bm_real"]
    ranks: Sizes
    sweeps: Sweeping = Sweeping()
    may_be_infinite = ("test_nll",)  # nothing is smoothed

    def _models(self) -> list[Spec]:
        """The slowest first, so that the workers finish together."""
        return [Spec(name, rank) for rank in reversed(self.ranks) for name in sorted(self.models)]

    def grid(self) -> list[Labels]:
        return [
            {"dataset": d, "model": m.name, "rank": m.rank}
            for d in self.datasets
            for m in self._models()
        ]

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        plan = Plan()
        for dataset in self.datasets:
            name, digest, images = binary_images(dataset, out / "datasets", fetch)
            plan.data[name], identity = digest, [digest, asdict(self.sweeps)]
            if images:
                plan.allow_training(name, image_rows(images[0]))
                plan.allow(name, "test_nll", image_rows(images[1]).least_nll, None)
            for model in self._models():
                work = partial(fit_born, images, model, self.sweeps)
                plan.cells.append(
                    Cell(f"{name}/{model}", work, identity, self.seed, cost=model.rank**1.5)
                )
        return plan

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = checks.beside_published(frame).set_index(["model", "rank"]).sort_index()
        table["test_nll"] = table["test_nll"].where(table["dataset"] != BARS)
        return table[["nll", "published", "floor", "test_nll", "seconds"]].dropna(axis=1, how="all")
