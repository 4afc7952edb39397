"""Figure 4: the best training NLL of each model on whole tables, against the rank."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import pandas as pd

from tnexp.data.registry import TABLES, load_dataset, require_dataset
from tnexp.data.table import Table
from tnexp.estimators.structure import best_graph
from tnexp.experiments.base import Findings, Labels, Plan
from tnexp.experiments.ladder import Ladder, model_labels, model_of, order_faults, tiny_rows
from tnexp.experiments.likelihood_checks import against_paper, against_reference, paper_rows
from tnexp.experiments.work.tables import search_chain, search_network
from tnexp.models.archive import describe
from tnexp.models.families import FAMILIES
from tnexp.runner.cells import Cell, digest
from tnexp.runner.config import Names, one_of
from tnexp.runner.results import Result
from tnexp.training.target import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLE_MODELS = [name for name in FAMILIES if name != "mps_real"]
NETWORK: Labels = {"model": "bayesnet", "rank": None, "purification": None}


def dataset_names(datasets: Sequence[str]) -> dict[str, str]:
    """Each data set by its name in results: a file's stem, or its path where that is taken."""
    stems = Counter([*TABLES, *(Path(d).stem for d in datasets if d not in TABLES)])
    return {Path(d).stem if stems[Path(d).stem] == 1 else d: d for d in datasets}


def table_hash(table: Table) -> str:
    return digest([table.rows.distinct().digest(), describe(table.codebook)])[:16]


class Likelihood(Ladder):
    datasets: Names
    models: Annotated[Names, one_of("model", [*TABLE_MODELS, "bayesnet"])]
    expect: list[Literal["paper", "reference"]] = []

    def _models(self) -> list[Labels]:
        networks = [NETWORK] if "bayesnet" in self.models else []
        return [*map(model_labels, self.chain_models(self.ranks)), *networks]

    def grid(self) -> list[Labels]:
        return [
            {"dataset": n, **labels}
            for n in dataset_names(self.datasets)
            for labels in self._models()
        ]

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        for dataset in self.datasets:
            require_dataset(dataset)
        plan = Plan([], {}, [])
        for name, dataset in dataset_names(self.datasets).items():
            table = load_dataset(dataset, out / "datasets", fetch)
            table = table._replace(rows=table.rows.distinct())
            plan.data[name] = table_hash(table)
            plan.notes.extend(f"{name}: {note}" for note in table.notes)
            plan.cells.extend(self.cells(name, table, plan.data[name]))
        return plan

    def cells(self, name: str, table: Table, data: str) -> list[Cell]:
        """One table's cells, in the order of the grid."""
        models = self.chain_models(self.ranks)
        chains = self.climb(
            name, data, Target(table.rows), models, lambda *how: partial(search_chain, table, *how)
        )
        network = Cell(
            f"{name}/bayesnet", partial(search_network, table), data, self.seed, cost=1e6
        )
        return [
            network if labels is NETWORK else chains[model_of(labels)] for labels in self._models()
        ]

    def warm_up(self) -> None:
        super().warm_up()
        if "bayesnet" in self.models:
            best_graph(tiny_rows())

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        top = frame[frame["rank"].isna() | (frame["rank"] == frame["rank"].max())]
        table = top.pivot_table("nll", "dataset", "model", aggfunc="min", sort=False)
        rank = f" at rank {frame['rank'].max()}" if frame["rank"].notna().any() else ""
        return table.rename_axis(index=None, columns=f"NLL{rank}")

    def figures(self, result: Result) -> dict[str, "Figure"]:
        from tnexp.experiments.plots.likelihood import beside_paper, nll_against_rank

        figures = {"": nll_against_rank(result.frame)}
        shared = paper_rows(result, table_hash)
        if "paper" in self.expect and shared["rank"].notna().any():
            figures["_vs_paper"] = beside_paper(shared)
        return figures

    def check(self, result: Result) -> Findings:
        findings = Findings(order_faults(result.frame, ["dataset"], "nll"), [])
        shared = paper_rows(result, table_hash)
        if self.expect:
            edited = (set(result.frame["dataset"]) & set(TABLES)) - set(shared["dataset"])
            findings.faults.extend(f"{name}: not the paper's table" for name in sorted(edited))
        if "paper" in self.expect:
            against_paper(shared, findings)
        if "reference" in self.expect:
            against_reference(shared, findings)
        return findings
