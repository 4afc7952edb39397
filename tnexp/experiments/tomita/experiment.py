"""The settings, and the cells that follow from them."""

from functools import partial
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import AfterValidator, field_validator

from tnexp.errors import unknown
from tnexp.experiments.base import Experiment, Labels, Plan
from tnexp.experiments.published import numbers
from tnexp.experiments.tomita import checks, work
from tnexp.fitting.settings import FitOptions
from tnexp.runner.cells import Cell
from tnexp.runner.config import Count, Sizes


class Tomita(Experiment):
    """Each grammar gets as many training strings as in print. Validation may choose the rank."""

    grammars: Sizes
    lengths: Sizes
    model: Annotated[str, AfterValidator(lambda name: FitOptions(name).model)] = "bm_real"
    rank: Count | None = None
    samples: Count = 10_000

    @field_validator("grammars")
    @classmethod
    def _are_known(cls, grammars: list[int]) -> list[int]:
        for grammar in set(grammars) - set(work.GRAMMARS):
            raise unknown("grammar", grammar, work.GRAMMARS)
        return grammars

    def grid(self) -> list[Labels]:
        return [{"grammar": g, "length": length} for g in self.grammars for length in self.lengths]

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        plan, counts = Plan(), numbers("published_tomita").groupby("grammar")["strings"].first()
        for grammar in self.grammars:
            how = grammar, int(counts[grammar]), self.model, self.rank
            fit = Cell(f"tomita {grammar}", partial(work.learn, *how), how, self.seed)
            for length in self.lengths:
                write = partial(work.write, grammar, length, self.samples)
                name = f"{fit.name}/{length}"
                plan.cells.append(Cell(name, write, write.args, self.seed, parents=[fit]))
        return plan

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = checks.beside_published(frame).set_index(["grammar", "length"])
        return table[["rank", "grammatical", "published", "chance"]]
