"""The settings, and the cells that follow from them."""

from functools import partial
from typing import Annotated

import pandas as pd
from pydantic import Field

from tnexp.data.splits import deal, observations, weighted
from tnexp.data.table import Table
from tnexp.errors import InputError
from tnexp.experiments.base import Labels, Plan
from tnexp.experiments.holdout import checks
from tnexp.experiments.holdout.work import Split, list_chains, tune_chain, tune_graph
from tnexp.experiments.ladder import Ranked
from tnexp.experiments.on_tables import OnTables
from tnexp.fitting.policy import TUNING_SECONDS, require_room, step_cost
from tnexp.models.bayesnet import GRAPHS
from tnexp.models.families import TABLE_FAMILIES
from tnexp.runner.cells import Cell, generator
from tnexp.runner.config import Indices, Names, one_of

SHARES = (0.64, 0.16, 0.2)  # training, validation, test
FEWEST_ROWS = 10


class Holdout(OnTables, Ranked):
    models: Annotated[Names, one_of("model", [*TABLE_FAMILIES, *GRAPHS])]
    splits: Indices = [0]
    split_seed: Annotated[int, Field(ge=0)] = 0
    effort: Annotated[float, Field(gt=0)] = 1.0

    def table_grid(self) -> list[Labels]:
        return [{"split": split, **labels} for split in self.splits for labels in self.model_grid()]

    def split(self, table: Table, number: int) -> Split:
        rows = observations(table.rows)
        if rows.total < FEWEST_ROWS:
            raise InputError(
                f"setting rows aside takes at least {FEWEST_ROWS}, not {rows.total:.0f}"
            )
        parts = deal(rows, SHARES, generator(self.split_seed, f"split {number}"))
        train, valid, test = (weighted(rows, part) for part in parts)
        return Split(train, valid, test, table.codebook)

    def add_table(self, plan: Plan, name: str, table: Table) -> None:
        models, budget = self.chain_models(self.ranks), TUNING_SECONDS * self.effort
        require_room(models, table.rows)
        for number in self.splits:
            split, place = self.split(table, number), f"{name}/split {number}"
            for measure, rows in split.by_measure().items():
                plan.allow_held_out(name, measure, rows)
            identity = [plan.data[name], self.split_seed, SHARES]
            cell = partial(Cell, identity=identity, seed=self.seed)
            orders = cell(f"{place}/orders", partial(list_chains, split), cost=0.01)
            for model in models:
                work = partial(tune_chain, split, model, budget)
                cost = 400 * step_cost(model, split.train)
                plan.cells.append(
                    Cell(f"{place}/{model}", work, budget, self.seed, [orders], cost=cost)
                )
            for network in (network for network in GRAPHS if network in self.models):
                plan.cells.append(
                    cell(f"{place}/{network}", partial(tune_graph, split, network), cost=0.3)
                )

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        chosen = checks.chosen_by_validation(frame)
        table = chosen.pivot_table("test_nll", "dataset", "model", sort=False)
        return table.rename_axis(index=None, columns="test NLL at the rank that validates best")
