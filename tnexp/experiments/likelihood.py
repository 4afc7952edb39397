"""Figure 4: the best training NLL of each model on whole tables, against the rank."""

from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Annotated, Literal

import pandas as pd
from pydantic import model_validator

from tnexp.data.registry import TABLES
from tnexp.data.table import Table
from tnexp.errors import InputError, needs_extra
from tnexp.experiments.base import Findings, Labels
from tnexp.experiments.ladder import Ladder, order_faults
from tnexp.experiments.likelihood_checks import (
    against_paper,
    against_reference,
    paper_rows,
    papers_tables,
)
from tnexp.experiments.on_tables import TABLE_MODELS, OnTables
from tnexp.experiments.work import engines, tables
from tnexp.runner.cells import Cell
from tnexp.runner.config import Names, one_of
from tnexp.runner.results import Result
from tnexp.training.model import require_room
from tnexp.training.protocol import Protocol
from tnexp.training.target import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# pomegranate works in single precision.
_ENGINES_AGREE = 0.01


class Likelihood(OnTables, Ladder):
    models: Annotated[Names, one_of("model", [*TABLE_MODELS, "bayesnet"])]
    trainer: Literal["search", "sgd"] = "search"
    engine: Literal["tnexp", "pomegranate"] = "tnexp"
    protocol: Protocol = Protocol()
    expect: list[Literal["paper", "every point", "reference"]] = []

    @model_validator(mode="after")
    def _engine_has_the_models(self) -> "Likelihood":
        if self.engine == "pomegranate" and not set(self.models) <= {"hmm", "bayesnet"}:
            raise ValueError("engine: pomegranate fits only the models hmm and bayesnet")
        return self

    def table_grid(self) -> list[Labels]:
        return self.model_grid()

    def cells(self, name: str, table: Table, data: str) -> list[Cell]:
        table, models = table._replace(rows=table.rows.distinct()), self.chain_models(self.ranks)
        require_room(models, table.rows)
        cell, identity, steps = partial(Cell, seed=self.seed), [data], self.protocol.hmm_steps
        if self.engine == "pomegranate":
            with needs_extra("pomegranate", "engine: pomegranate"):
                identity += [version("pomegranate"), version("torch")]
            if table.rows.has_gaps or len(table.rows.sizes) < 2:
                raise InputError(
                    f"{name}: pomegranate needs two columns or more, and no empty cell"
                )
            work = partial(partial, engines.hmm_by_both, table)
            cells = [
                cell(f"{name}/{m}", work(m, steps), [identity, steps], cost=m.rank) for m in models
            ]
        elif self.trainer == "sgd":
            work, how = partial(partial, tables.train_as_in_paper, table), asdict(self.protocol)
            cells = [
                cell(
                    f"{name}/{m}",
                    work(m, self.protocol),
                    [data, how],
                    cost=5e3 * m.step_cost(table.rows) + 2,
                )
                for m in models
            ]
        else:
            work = partial(partial, tables.search_chain, table)
            found = self.climb(name, data, Target(table.rows), models, work)
            cells = [found[model] for model in models]
        network = engines.network_by_both if self.engine == "pomegranate" else tables.search_network
        if "bayesnet" in self.models:
            cells.append(cell(f"{name}/bayesnet", partial(network, table), identity, cost=0.5))
        return cells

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
        table = top.pivot_table("nll", "dataset", "model", aggfunc="min", sort=False)
        return table.rename_axis(index=None, columns=f"NLL{rank}")

    def figures(self, result: Result) -> dict[str, "Figure"]:
        from tnexp.experiments.plots.likelihood import beside_paper, nll_against_rank

        figures, shared = {"": nll_against_rank(result.frame)}, paper_rows(result)
        if (self.expect or self.trainer == "sgd") and shared["rank"].notna().any():
            figures["_vs_paper"] = beside_paper(shared)
        return figures

    def check(self, result: Result) -> Findings:
        frame, shared, findings = result.frame, paper_rows(result), Findings([], [])
        if self.engine == "pomegranate":
            apart = (frame["nll"] - frame["tnexp_nll"]).abs().max(skipna=False)
            lines = findings.notes if apart <= _ENGINES_AGREE else findings.faults
            lines.append(f"the two engines are at most {apart:.1e} nats apart")
        elif self.trainer == "search":
            findings.faults.extend(order_faults(frame, ["dataset"], "nll"))
        elif len(points := shared[shared["rank"].notna()]):
            gaps = (points["nll"] - points["paper"]).groupby(points["model"], sort=False).mean()
            findings.notes.extend(
                f"{name}: {gap:+.3f} nats from the paper on average" for name, gap in gaps.items()
            )
        if self.expect:
            edited = (set(frame["dataset"]) & set(TABLES)) - set(papers_tables(result))
            findings.faults.extend(f"{name}: not the paper's table" for name in sorted(edited))
        if "paper" in self.expect:
            against_paper(shared, findings)
        if "every point" in self.expect:
            against_paper(shared, findings, misses=0)
        if "reference" in self.expect:
            against_reference(shared, findings)
        return findings
