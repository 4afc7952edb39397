"""The settings, and the cells that follow from them."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from tnexp.data.benchmarks import density_benchmark
from tnexp.data.codebook import Codebook
from tnexp.data.rows import Rows
from tnexp.experiments.base import Experiment, Labels, Plan
from tnexp.experiments.density_benchmark import checks
from tnexp.experiments.holdout.work import Split, select_and_fit
from tnexp.fitting.policy import validated_seconds
from tnexp.fitting.settings import FitOptions
from tnexp.models.families import TABLE_FAMILIES
from tnexp.runner.cells import Cell
from tnexp.runner.config import Names, Sizes, one_of


class DensityBenchmark(Experiment):
    """Without `models` or `ranks`, validation chooses; each one listed gets a row of its own."""

    datasets: Names
    models: Annotated[Names, one_of("model", TABLE_FAMILIES)] | None = None
    ranks: Sizes | None = None
    topology: Literal["chain", "tree", "star"] | None = None
    effort: Annotated[float, Field(gt=0)] = 1.0

    def _choices(self) -> list[Labels]:
        return [
            ({"model": model} if model else {}) | ({"rank": rank} if rank else {})
            for model in self.models or [""]
            for rank in self.ranks or [0]
        ]

    def grid(self) -> list[Labels]:
        return [{"dataset": name, **choice} for name in self.datasets for choice in self._choices()]

    def extras(self, labels: Labels) -> Labels:
        return labels  # a rank that was asked for stands, even if the table cannot use all of it

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        plan = Plan()
        for dataset in self.datasets:
            name, digest, arrays = density_benchmark(dataset, out / "datasets", fetch)
            plan.data[name], split = digest, _split(arrays or [np.zeros((1, 1), np.int16)] * 3)
            for measure, rows in split.by_measure().items():
                plan.allow_held_out(name, measure, rows)
            for choice in self._choices():
                options = FitOptions(**choice, effort=self.effort, topology=self.topology)
                place = "/".join(map(str, [name, *choice.values()]))
                work = partial(select_and_fit, split, options, True)
                cost = validated_seconds(split.train, self.effort)
                plan.cells.append(
                    Cell(place, work, [digest, self.effort, self.topology], self.seed, cost=cost)
                )
        return plan

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = {"test_nll": "test NLL", "best": "best published"}
        table = checks.beside_published(frame).set_index("dataset")[
            ["model", "members", "rank", *names]
        ]
        return table.rename(columns=names).rename_axis(index=None)


def _split(arrays: list[np.ndarray]) -> Split:
    sizes = tuple(
        int(top) + 1 for top in np.max([codes.max(axis=0) for codes in arrays], axis=0).clip(1)
    )
    train, valid, test = (Rows(codes, np.ones(len(codes)), sizes).distinct() for codes in arrays)
    return Split(train, valid, test, Codebook.numbered(sizes))
