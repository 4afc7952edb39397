"""Born machines on binary images, by two-site sweeps (Han et al., arXiv:1709.01662)."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import pandas as pd

from tnexp.data.benchmarks import binary_images
from tnexp.experiments.base import Experiment, Findings, Labels, Plan
from tnexp.experiments.ladder import compile_kernels
from tnexp.experiments.published import numbers
from tnexp.experiments.work.images import fit_born
from tnexp.runner.cells import Cell
from tnexp.runner.config import Names, Positives, one_of
from tnexp.runner.results import Result
from tnexp.training.born_sweeps import Schedule
from tnexp.training.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Bars and stripes fit exactly at this rank, and must then come this close to their entropy.
_BARS_RANK, _BARS_GAP = 16, 1e-3


class BornImages(Experiment):
    datasets: Names
    models: Annotated[Names, one_of("model", ["bm_real", "bm_complex"])] = ["bm_real"]
    ranks: Positives
    sweeps: Schedule = Schedule()

    def _models(self) -> list[Model]:
        """The slowest first, so that the workers finish together."""
        return [Model(name, rank) for rank in reversed(self.ranks) for name in sorted(self.models)]

    def grid(self) -> list[Labels]:
        return [
            {"dataset": d, "model": m.name, "rank": m.rank}
            for d in self.datasets
            for m in self._models()
        ]

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        plan = Plan([], {}, [])
        for dataset in self.datasets:
            name, digest, images = binary_images(dataset, out / "datasets", fetch)
            plan.data[name], identity = digest, [digest, asdict(self.sweeps)]
            for model in self._models():
                work = partial(fit_born, images, model, self.sweeps)
                plan.cells.append(
                    Cell(f"{name}/{model}", work, identity, self.seed, cost=model.rank**1.5)
                )
        return plan

    def warm_up(self) -> None:
        compile_kernels()

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = _beside_published(frame).set_index(["model", "rank"]).sort_index()
        return table[["nll", "published", "floor", "test_nll", "seconds"]].dropna(axis=1, how="all")

    def figures(self, result: Result) -> dict[str, "Figure"]:
        from tnexp.experiments.plots.images import born_figure

        return {"": born_figure(_beside_published(result.frame))}

    def check(self, result: Result) -> Findings:
        findings = Findings([], [])
        for row in _beside_published(result.frame).itertuples():
            bars = row.dataset == "bars-and-stripes" and row.rank >= _BARS_RANK
            if pd.notna(goal := row.floor + _BARS_GAP if bars else row.published):
                lines = findings.notes if row.nll <= goal else findings.faults
                lines.append(f"{row.model}/{row.rank}: {row.nll:.4f}, against a goal of {goal:.4f}")
        return findings


def _beside_published(frame: pd.DataFrame) -> pd.DataFrame:
    published = numbers("published_images").query("measure == 'nll'").astype({"rank": int})
    return frame.join(published.set_index(["dataset", "rank"])["published"], on=["dataset", "rank"])
