"""What the experiments on named tables and table files share."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from tnexp.data.registry import TABLES, load_dataset, require_dataset
from tnexp.data.table import Table
from tnexp.experiments.base import Experiment, Labels, Plan
from tnexp.runner.cells import digest
from tnexp.runner.config import Names


def table_hash(table: Table) -> str:
    """Stored results know the paper's tables by this, and so it keeps the empty `dtypes`."""
    return digest([table.rows.digest(), table.codebook.to_meta() | {"dtypes": {}}])[:16]


class OnTables(Experiment):
    datasets: Names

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
