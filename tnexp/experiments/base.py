"""What every kind of experiment provides."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, ValidationInfo, model_validator

from tnexp.data.rows import Rows
from tnexp.fitting.search import search
from tnexp.fitting.settings import Budget
from tnexp.fitting.spec import Spec
from tnexp.fitting.tensors import compress
from tnexp.optimise.objectives import KL, NLL
from tnexp.runner.cells import Cell
from tnexp.runner.config import Settings, is_stored
from tnexp.structure.graphs import best_graph

Labels = dict[str, Any]
MAX_ROWS = 1_000_000


@dataclass
class Plan:
    """A cell for each entry of the grid, and what is known of each data set.

    data    its hash
    notes   on reading it
    ranges  for each measure, the least and the most that a working fit can give; None is no bound
    """

    cells: list[Cell] = field(default_factory=list)
    data: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    ranges: dict[str, dict[str, tuple[float, float | None]]] = field(default_factory=dict)

    def allow(self, name: str, measure: str, low: float, high: float | None) -> None:
        """Widen a range to hold this one. `name` is the first label of the data set's rows."""
        least, most = self.ranges.setdefault(name, {}).get(measure, (low, high))
        most = None if high is None or most is None else max(high, most)
        self.ranges[name][measure] = min(low, least), most

    def allow_training(self, name: str, rows: Rows, measure: str = "nll") -> None:
        """No model beats the entropy, and every family holds independent columns.

        The margin is for the noise of SGD. A KL is an NLL less the entropy.
        """
        floor, most = rows.least_nll, 1.05 * rows.independent_nll + 0.05
        if measure == "kl":
            floor, most = 0.0, 1.05 * (rows.independent_nll - floor) + 1e-3
        self.allow(name, measure, floor, most)

    def allow_held_out(self, name: str, measure: str, rows: Rows) -> None:
        """Twice the NLL of uniform guesses, and room for one row that is all surprises."""
        uniform = sum(map(math.log, rows.sizes))
        self.allow(name, measure, rows.least_nll, 2 * uniform + 20 * len(rows.sizes) / rows.total)


class Experiment(Settings):
    """A kind of experiment. Its fields are its keys in experiments.yaml.

    Beside it in its folder, `plot.figures(result)` gives its figures by the ending of their file
    name, which is empty for the main one, and `checks.check(result, findings)` judges its rows.
    """

    kind: str
    description: str = ""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    may_be_infinite: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="after")
    def _is_within_reach(self, info: ValidationInfo) -> Self:
        """Every list but these two is an axis of the grid."""
        axes = [v for key, v in self if isinstance(v, list) and key not in ("ladder", "expect")]
        if (size := math.prod(map(len, axes))) > MAX_ROWS and not is_stored(info):
            raise ValueError(f"its lists make {size:,} combinations, and the limit is {MAX_ROWS:,}")
        return self

    @abstractmethod
    def grid(self) -> list[Labels]:
        """The labels of each row of the result."""

    @abstractmethod
    def plan(self, out: Path, fetch: bool = True) -> Plan:
        """Load the data and describe the work. Without `fetch`, nothing is written to `out`."""

    def warm_up(self) -> None:
        """Compile what the cells need, so that the workers find it in the cache."""
        rng, tiny = np.random.default_rng(0), Budget(1, 1, 0, 2, 2)
        rows = Rows(np.eye(2, dtype=np.int16), np.ones(2), (2, 2))
        for spec in Spec("mps_pos", 1), Spec("bm_complex", 1):
            compress(spec, KL(np.ones((2, 2))), [], tiny, rng)
            search(spec, NLL(rows), [], tiny, rng)
        if "bayesnet" in (getattr(self, "models", None) or ()):
            best_graph(rows)

    def extras(self, labels: Labels) -> Labels:
        """Columns that follow from a row's labels alone."""
        return {}

    @abstractmethod
    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A small table to end a run with. Its `columns.name` says what it shows."""
