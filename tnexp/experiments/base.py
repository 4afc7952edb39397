"""What every kind of experiment provides."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import pandas as pd
from pydantic import Field

from tnexp.runner.cells import Cell
from tnexp.runner.config import Settings
from tnexp.runner.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Labels = dict[str, Any]


class Plan(NamedTuple):
    """A cell for each entry of the grid, the hash of each data set, and notes on reading them."""

    cells: list[Cell]
    data: dict[str, str]
    notes: list[str]


class Findings(NamedTuple):
    """What a check found: faults, which fail it, and measurements, which are only shown."""

    faults: list[str]
    notes: list[str]


class Experiment(Settings):
    """A kind of experiment. Its fields are its keys in experiments.yaml."""

    kind: str
    description: str = ""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    @abstractmethod
    def grid(self) -> list[Labels]:
        """The labels of each row of the result."""

    @abstractmethod
    def plan(self, out: Path, fetch: bool = True) -> Plan:
        """Load the data and describe the work. Without `fetch`, nothing is written to `out`."""

    def warm_up(self) -> None:
        """Compile what the cells need, so that the workers find it in the cache."""

    def extras(self, labels: Labels) -> Labels:
        """Columns that follow from a row's labels alone."""
        return {}

    @abstractmethod
    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A small table to end a run with. Its `columns.name` says what it shows."""

    @abstractmethod
    def figures(self, result: Result) -> dict[str, "Figure"]:
        """The figures, by the ending of their file name; the main one's is empty."""

    def check(self, result: Result) -> Findings:
        """Judge the rows that are there."""
        return Findings([], [])
