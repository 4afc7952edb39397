"""The settings, and the cells that follow from them."""

import hashlib
import math
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated

import pandas as pd

from tnexp.experiments.base import Experiment, Labels, Plan
from tnexp.experiments.correlation import work
from tnexp.models.families import TABLE_FAMILIES
from tnexp.runner.cells import Cell
from tnexp.runner.config import Names, Sizes, one_of


class CorrelationLength(Experiment):
    """A data set is `two-states`, `text`, a shipped table, or the path of a file of sequences."""

    datasets: Names
    models: Annotated[Names, one_of("model", TABLE_FAMILIES)]
    ranks: Sizes

    def grid(self) -> list[Labels]:
        choices = product(self.datasets, self.models, self.ranks)
        return [{"dataset": name, "model": model, "rank": rank} for name, model, rank in choices]

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        plan = Plan()
        for name in self.datasets:
            raw = work.series(name)
            content = raw.codes.tobytes() + raw.lengths.tobytes() + repr(raw.values).encode()
            plan.data[name] = digest = hashlib.sha256(content).hexdigest()[:16]
            plan.allow(name, "valid_nll", 0, 2 * math.log(len(raw.values) + 1))
            for model, rank in product(self.models, self.ranks):
                job = partial(work.measure, raw, model, rank)
                plan.cells.append(Cell(f"{name}/{model}/{rank}", job, digest, self.seed, cost=rank))
        return plan

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = frame.pivot(index=["dataset", "model"], columns="rank", values="correlation_length")
        return table.rename_axis(columns="correlation length at rank")
