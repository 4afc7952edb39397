"""The settings, and the cells that follow from them."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated

import pandas as pd

from tnexp.experiments.base import Experiment, Labels, Plan
from tnexp.experiments.circuit_born import work
from tnexp.runner.cells import Cell
from tnexp.runner.config import Count, Names, Sizes, one_of


class CircuitBorn(Experiment):
    """A variant says which pairs of qubits are joined."""

    variants: Annotated[Names, one_of("variant", work.EDGES)]
    layers: Sizes
    generations: Count = 3000

    def grid(self) -> list[Labels]:
        return [{"variant": name, "layers": n} for name in self.variants for n in self.layers]

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        plan = Plan()
        for name, layers in map(dict.values, self.grid()):
            plan.allow(name, "nll", math.log(len(work.PATTERNS)), 1.05 * work.QUBITS * math.log(2))
            job = partial(work.train, name, layers, self.generations)
            plan.cells.append(Cell(f"{name}/{layers}", job, job.args, self.seed))
        return plan

    def warm_up(self) -> None:
        """It does not use the kernel."""

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = frame.pivot(index="variant", columns="layers", values="nll")
        return table.rename_axis(columns="NLL with layers")
