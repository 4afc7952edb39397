"""The settings, and the cells that follow from them."""

from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from typing import Annotated, Literal

import pandas as pd
from pydantic import model_validator

from tnexp.data.table import Table
from tnexp.errors import InputError, needs_extra
from tnexp.experiments.base import Labels, Plan
from tnexp.experiments.ladder import Ladder
from tnexp.experiments.likelihood import engines, work
from tnexp.experiments.on_tables import OnTables, by_table_and_model
from tnexp.fitting.policy import require_room, step_cost
from tnexp.fitting.settings import PaperTraining
from tnexp.models.families import TABLE_FAMILIES
from tnexp.models.topology import CHAIN
from tnexp.optimise.objectives import NLL
from tnexp.runner.cells import Cell
from tnexp.runner.config import Names, one_of
from tnexp.structure.trees import fixed_topology


class Likelihood(OnTables, Ladder):
    models: Annotated[Names, one_of("model", [*TABLE_FAMILIES, "bayesnet"])]
    trainer: Literal["search", "sgd"] = "search"
    engine: Literal["tnexp", "pomegranate"] = "tnexp"
    protocol: PaperTraining = PaperTraining()
    expect: list[Literal["paper", "every point", "near paper", "reference"]] = []

    @model_validator(mode="after")
    def _engine_has_the_models(self) -> Likelihood:
        if self.engine == "pomegranate" and not set(self.models) <= {"hmm", "bayesnet"}:
            raise ValueError("engine: pomegranate fits only the models hmm and bayesnet")
        if self.topology != [CHAIN] and (self.engine, self.trainer) != ("tnexp", "search"):
            raise ValueError("the paper's training and pomegranate fit only chains")
        return self

    def table_grid(self) -> list[Labels]:
        return self.model_grid()

    def add_table(self, plan: Plan, name: str, table: Table) -> None:
        table, models = table._replace(rows=table.rows.distinct()), self.specs(self.ranks)
        require_room(models, table.rows)
        plan.allow_training(name, table.rows)
        data, steps = plan.data[name], self.protocol.hmm_steps
        cell, identity = partial(Cell, seed=self.seed), [data]
        if self.engine == "pomegranate":
            with needs_extra("pomegranate", "engine: pomegranate"):
                identity += [version("pomegranate"), version("torch")]
            if table.rows.has_gaps or len(table.rows.sizes) < 2:
                raise InputError(
                    f"{name}: pomegranate needs two columns or more, and no empty cell"
                )
            for model in models:
                job = partial(engines.hmm_by_both, table, model, steps)
                plan.cells.append(cell(f"{name}/{model}", job, [identity, steps], cost=model.rank))
        elif self.trainer == "sgd":
            require_room(models, table.rows, copies=2 * self.protocol.runs)
            batch, how = table.rows.take(slice(self.protocol.batch)), asdict(self.protocol)
            for model in models:
                job = partial(work.train_as_in_paper, table, model, self.protocol)
                cost = 1 + 1e5 * step_cost(model, batch) * (not model.family.factored)
                plan.cells.append(cell(f"{name}/{model}", job, [data, how], cost=cost))
        else:
            for shape in self.topology:
                search = partial(
                    partial, work.search_network, table, fixed_topology(shape, table.rows)
                )
                place = name + f"/{shape}" * (shape != CHAIN)
                found = self.climb(place, data, NLL(table.rows), models, search)
                plan.cells += [found[model] for model in models]
        network = engines.network_by_both if self.engine == "pomegranate" else work.search_graph
        if "bayesnet" in self.models:
            plan.cells.append(cell(f"{name}/bayesnet", partial(network, table), identity, cost=0.5))

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        top = frame[frame["rank"].isna() | (frame["rank"] == frame["rank"].max())]
        rank = f" at rank {frame['rank'].max()}" if frame["rank"].notna().any() else ""
        if self.engine == "pomegranate":
            names = {
                "nll": "pomegranate",
                "tnexp_nll": "tnexp",
                "engine_seconds": "its seconds",
                "tnexp_seconds": "ours",
            }
            table = top.set_index(["dataset", "model"])[list(names)].rename(columns=names)
            return table.rename_axis(index=[None, None], columns=f"NLL{rank}")
        return by_table_and_model(top, "nll").rename_axis(columns=f"NLL{rank}")
