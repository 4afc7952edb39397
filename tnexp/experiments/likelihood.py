"""Figure 4: the best training NLL of each model on whole tables, against the rank."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import pandas as pd

from tnexp.data.registry import TABLES
from tnexp.data.table import Table
from tnexp.experiments.base import Findings, Labels
from tnexp.experiments.ladder import Ladder, order_faults
from tnexp.experiments.likelihood_checks import against_paper, against_reference, paper_rows
from tnexp.experiments.on_tables import TABLE_MODELS, OnTables
from tnexp.experiments.work.tables import search_chain, search_network
from tnexp.runner.cells import Cell
from tnexp.runner.config import Names, one_of
from tnexp.runner.results import Result
from tnexp.training.target import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Likelihood(OnTables, Ladder):
    models: Annotated[Names, one_of("model", [*TABLE_MODELS, "bayesnet"])]
    expect: list[Literal["paper", "reference"]] = []

    def table_grid(self) -> list[Labels]:
        return self.model_grid()

    def cells(self, name: str, table: Table, data: str) -> list[Cell]:
        table, models = table._replace(rows=table.rows.distinct()), self.chain_models(self.ranks)
        work = partial(partial, search_chain, table)
        chains = self.climb(name, data, Target(table.rows), models, work)
        network = Cell(
            f"{name}/bayesnet", partial(search_network, table), data, self.seed, cost=0.5
        )
        return [chains[model] for model in models] + [network] * ("bayesnet" in self.models)

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        top = frame[frame["rank"].isna() | (frame["rank"] == frame["rank"].max())]
        table = top.pivot_table("nll", "dataset", "model", aggfunc="min", sort=False)
        rank = f" at rank {frame['rank'].max()}" if frame["rank"].notna().any() else ""
        return table.rename_axis(index=None, columns=f"NLL{rank}")

    def figures(self, result: Result) -> dict[str, "Figure"]:
        from tnexp.experiments.plots.likelihood import beside_paper, nll_against_rank

        figures = {"": nll_against_rank(result.frame)}
        shared = paper_rows(result)
        if "paper" in self.expect and shared["rank"].notna().any():
            figures["_vs_paper"] = beside_paper(shared)
        return figures

    def check(self, result: Result) -> Findings:
        findings = Findings(order_faults(result.frame, ["dataset"], "nll"), [])
        shared = paper_rows(result)
        if self.expect:
            edited = (set(result.frame["dataset"]) & set(TABLES)) - set(shared["dataset"])
            findings.faults.extend(f"{name}: not the paper's table" for name in sorted(edited))
        if "paper" in self.expect:
            against_paper(shared, findings)
        if "reference" in self.expect:
            against_reference(shared, findings)
        return findings
