"""What the experiments on named tables and table files share."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Annotated

import pandas as pd

from tnexp.data.registry import TABLES, load_dataset, require_dataset
from tnexp.data.table import Table
from tnexp.experiments.base import Labels, Plan
from tnexp.experiments.ladder import Ranked, model_labels
from tnexp.fitting.spec import Spec
from tnexp.models.bayesnet import GRAPHS
from tnexp.models.topology import CHAIN, SHAPES
from tnexp.runner.cells import digest
from tnexp.runner.config import Names, one_of

# What `tnexp fit` makes by default, as a model's name.
MIXTURE = "mixture"


def table_hash(table: Table) -> str:
    """Stored results know the paper's tables by this, and so it keeps the empty `dtypes`."""
    return digest([table.rows.digest(), table.codebook.to_meta() | {"dtypes": {}}])[:16]


def by_table_and_model(frame: pd.DataFrame, value: str, of_repeats: str = "min") -> pd.DataFrame:
    """A row for each table, and for each topology if there are several."""
    names = frame["dataset"]
    if "topology" in frame:
        names = names + (", " + frame["topology"]).fillna("")
    table = frame.assign(dataset=names).pivot_table(
        value, "dataset", "model", of_repeats, sort=False
    )
    return table.rename_axis(index=None)


class OnTables(Ranked):
    datasets: Names
    topology: Annotated[Names, one_of("topology", SHAPES)] = [CHAIN]

    def networks(self) -> list[tuple[str, Spec]]:
        """Each selected tensor network's topology and specification."""
        return list(product(self.topology, self.specs(self.ranks)))

    def unranked(self) -> list[str]:
        return [name for name in (*GRAPHS, MIXTURE) if name in self.models]

    def model_grid(self) -> list[Labels]:
        """The labels of the `networks`, then of the `unranked`. Chains alone have no `topology`."""
        grid = [model_labels(spec) | {"topology": shape} for shape, spec in self.networks()]
        shown = any(labels["topology"] != CHAIN for labels in grid)
        blank = dict.fromkeys(["rank", "purification", "topology"])
        grid += [{"model": name, **blank} for name in self.unranked()]
        return [{k: v for k, v in labels.items() if shown or k != "topology"} for labels in grid]

    @abstractmethod
    def table_grid(self) -> list[Labels]:
        """The labels of one table's rows."""

    @abstractmethod
    def add_table(self, plan: Plan, name: str, table: Table) -> None:
        """Add one table's cells, in the order of `table_grid`, and its ranges."""

    def sources(self) -> dict[str, str]:
        """Each data set by its name in results: a file's stem, or its path where that is taken."""
        stems = Counter([*TABLES, *(Path(d).stem for d in self.datasets if d not in TABLES)])
        return {Path(d).stem if stems[Path(d).stem] == 1 else d: d for d in self.datasets}

    def grid(self) -> list[Labels]:
        each = self.table_grid()
        return [{"dataset": name, **labels} for name in self.sources() for labels in each]

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        for dataset in self.datasets:
            require_dataset(dataset)
        folder = out / "datasets"
        return self.plan_for({n: load_dataset(d, folder, fetch) for n, d in self.sources().items()})

    def plan_for(self, tables: Mapping[str, Table]) -> Plan:
        plan = Plan()
        for name, table in tables.items():
            plan.data[name] = table_hash(table)
            plan.notes.extend(f"{name}: {note}" for note in table.notes)
            self.add_table(plan, name, table)
        return plan
