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
from tnexp.experiments.holdout.work import (
    Split,
    list_chains,
    select_and_fit,
    tune_graph,
    tune_network,
)
from tnexp.experiments.on_tables import MIXTURE, OnTables, by_table_and_model
from tnexp.fitting.policy import require_room, step_cost, tuning_seconds, validated_seconds
from tnexp.fitting.settings import FitOptions
from tnexp.fitting.spec import Spec
from tnexp.models.bayesnet import GRAPHS
from tnexp.models.families import TABLE_FAMILIES
from tnexp.models.topology import CHAIN, STAR
from tnexp.runner.cells import Cell, generator
from tnexp.runner.config import Indices, Names, Whole, one_of

SHARES = (0.64, 0.16, 0.2)  # training, validation, test
FEWEST_ROWS = 10


class Holdout(OnTables):
    models: Annotated[Names, one_of("model", [*TABLE_FAMILIES, *GRAPHS, MIXTURE])]
    latent_classes: bool = False
    splits: Indices = [0]
    split_seed: Whole = 0
    effort: Annotated[float, Field(gt=0)] = 1.0

    def networks(self) -> list[tuple[str, Spec]]:
        stars = [(STAR, Spec("hmm", rank)) for rank in self.ranks if self.latent_classes]
        return list(dict.fromkeys([*super().networks(), *stars]))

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
        budget = self.effort * tuning_seconds(table.rows)
        require_room([spec for _, spec in self.networks()], table.rows)
        for number in self.splits:
            split, place = self.split(table, number), f"{name}/split {number}"
            for measure, rows in split.by_measure().items():
                plan.allow_held_out(name, measure, rows)
            identity = [plan.data[name], self.split_seed, SHARES]
            cell = partial(Cell, identity=identity, seed=self.seed)
            orders = cell(f"{place}/orders", partial(list_chains, split), cost=0.01)
            for shape, spec in self.networks():
                work, ordered = partial(tune_network, split, shape, spec, budget), shape == CHAIN
                cell_name = place + f"/{shape}" * (not ordered) + f"/{spec}"
                cost = min(budget, 400 * (step := step_cost(spec, split.train))) + 40 * step
                plan.cells.append(
                    cell(
                        cell_name,
                        work,
                        identity=[identity, budget],
                        parents=[orders] * ordered,
                        cost=cost,
                    )
                )
            for model in self.unranked():
                work, cost = partial(tune_graph, split, model), 0.3
                if model == MIXTURE:
                    options = FitOptions(effort=self.effort)
                    work = partial(select_and_fit, split, options, False)
                    cost = validated_seconds(split.train, self.effort)
                plan.cells.append(
                    cell(f"{place}/{model}", work, identity=[identity, self.effort], cost=cost)
                )

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        chosen = checks.chosen_by_validation(frame)
        table = by_table_and_model(chosen, "test_nll", "mean")
        return table.rename_axis(columns="test NLL at the rank that validates best")
