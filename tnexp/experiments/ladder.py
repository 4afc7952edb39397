"""What the experiments over several families and ranks share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import field_validator

from tnexp.data.rows import Rows
from tnexp.estimators.network import NETWORKS
from tnexp.estimators.structure import best_graph
from tnexp.experiments.base import Experiment, Labels
from tnexp.models.families import FAMILIES
from tnexp.runner.cells import Cell, Work
from tnexp.runner.config import Names, Ranks, one_of
from tnexp.training.model import Model, ancestry, require_room
from tnexp.training.search import Budget, search
from tnexp.training.target import Target


class Ranked(Experiment):
    """An experiment over several families and ranks."""

    models: Names
    ranks: Ranks
    purification: Ranks = [2]

    def chain_models(self, ranks: Iterable[int]) -> list[Model]:
        """The selected chain models, in the order of the table of families."""
        names = [name for name in FAMILIES if name in self.models]
        return list(
            dict.fromkeys(
                Model.of(name, rank, size)
                for rank in ranks
                for name in names
                for size in self.purification
            )
        )

    def model_grid(self) -> list[Labels]:
        """The labels of every selected model: the chains, then the networks."""
        networks = [
            {"model": n, "rank": None, "purification": None} for n in NETWORKS if n in self.models
        ]
        return [*map(model_labels, self.chain_models(self.ranks)), *networks]

    def warm_up(self) -> None:
        compile_kernels("bayesnet" in self.models)


def compile_kernels(network: bool = False) -> None:
    rng, tiny = np.random.default_rng(0), Budget(1, 1, 0, 2, 2)
    rows = Rows(np.eye(2, dtype=np.int16), np.ones(2), (2, 2))
    for target in Target.of_tensor(np.ones((2, 2))), Target(rows):
        for name in "mps_pos", "bm_real":
            search(Model(name, 1), target, [], tiny, rng)
    if network:
        best_graph(rows)


class Ladder(Ranked):
    """Each cell is a search that starts from its parents."""

    ladder: Ranks | None = None
    search: Annotated[dict[str, Budget], one_of("model", ["default", *FAMILIES])] = {}

    @field_validator("search", mode="before")
    @classmethod
    def _fill_from_default(cls, budgets: Any) -> Any:
        if not isinstance(budgets, dict) or not all(isinstance(b, dict) for b in budgets.values()):
            return budgets
        return {name: budgets.get("default", {}) | budget for name, budget in budgets.items()}

    def budget(self, name: str) -> Budget:
        return self.search.get(name, self.search.get("default", Budget()))

    def climb(
        self, prefix: str, data: Any, target: Target, models: Sequence[Model],
        work: Callable[[Model, Budget], Work], group: str | None = None,
    ) -> dict[Model, Cell]:  # fmt: skip
        """A cell for each of `models` and of their ancestors. `data` is the target's identity."""
        cells: dict[Model, Cell] = {}
        budgets = {name: self.budget(name) for name in FAMILIES}
        tensor = target.tensor is not None
        require_room(models, target.rows)
        for model, parents in ancestry(models, self.ladder, tensor).items():
            budget = budgets[model.name]
            cells[model] = Cell(
                f"{prefix}/{model}",
                work(model, budget),
                [data, vars(budget)],
                self.seed,
                [cells[parent] for parent in parents],
                group,
                1.0 if tensor else budget.steps(model.rank) * model.step_cost(target.rows),
            )
        return cells


def model_labels(model: Model) -> Labels:
    size = model.purification if model.family.purified else None
    return {"model": model.name, "rank": model.rank, "purification": size}
