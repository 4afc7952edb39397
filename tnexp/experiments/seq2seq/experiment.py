"""The settings, and the cells that follow from them."""

import math
from functools import partial
from pathlib import Path

import pandas as pd
from pydantic import field_validator

from tnexp.experiments.base import Experiment, Labels, Plan
from tnexp.experiments.seq2seq.work import Task, solve
from tnexp.runner.cells import Cell
from tnexp.runner.config import Count, Names


class SequenceToSequence(Experiment):
    """`train` and `test` count random inputs of so many `cells`. `rank` is a limit."""

    tasks: Names
    cells: Count = 40
    train: Count = 2000
    test: Count = 10_000
    rank: Count | None = None

    @field_validator("tasks")
    @classmethod
    def _are_known(cls, tasks: list[str]) -> list[str]:
        list(map(Task.named, tasks))
        return tasks

    def grid(self) -> list[Labels]:
        return [{"task": name} for name in self.tasks]

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        plan = Plan()
        for name in self.tasks:
            plan.allow(name, "test_error", 0, 0.6)
            plan.allow(name, "test_nll", 0, 2 * math.log(2))
            job = partial(solve, Task.named(name), self.cells, (self.train, self.test), self.rank)
            plan.cells.append(Cell(name, job, job.args, self.seed))
        return plan

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = frame.set_index("task")
        errors = table[["test_error", "classifier_error"]].map("{:.3%}".format)
        return table[["rank", "test_nll", "noise_entropy"]].join(errors)
