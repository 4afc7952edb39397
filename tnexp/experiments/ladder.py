"""What the experiments over several families and ranks share."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Annotated, Any

from pydantic import field_validator

from tnexp.experiments.base import Experiment, Labels
from tnexp.fitting.policy import require_room, step_cost
from tnexp.fitting.settings import Budget
from tnexp.fitting.spec import Spec, ancestry
from tnexp.models.families import FAMILIES, TENSOR_FAMILIES
from tnexp.optimise.objectives import KL, NLL
from tnexp.runner.cells import Cell, Work
from tnexp.runner.config import Names, Sizes, one_of


class Ranked(Experiment):
    """An experiment over several families and ranks."""

    models: Names
    ranks: Sizes
    purification: Sizes = [2]

    def specs(self, ranks: Iterable[int]) -> list[Spec]:
        """The selected families and ranks, in the order of the table of families."""
        names = [name for name in FAMILIES if name in self.models]
        choices = product(ranks, names, self.purification)
        return list(dict.fromkeys(Spec.of(name, rank, size) for rank, name, size in choices))


class Ladder(Ranked):
    """Each cell is a search that starts from its parents."""

    ladder: Sizes | None = None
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
        self, prefix: str, data: Any, objective: NLL, models: Sequence[Spec],
        work: Callable[[Spec, Budget], Work], group: str | None = None,
    ) -> dict[Spec, Cell]:  # fmt: skip
        """A cell for each of `models` and of their ancestors. `data` identifies the rows."""
        cells: dict[Spec, Cell] = {}
        budgets = {name: self.budget(name) for name in FAMILIES}
        tensor = isinstance(objective, KL)
        require_room(models, objective.rows)
        for model, parents in ancestry(
            models, self.ladder, TENSOR_FAMILIES if tensor else FAMILIES
        ).items():
            budget = budgets[model.name]
            cells[model] = Cell(
                f"{prefix}/{model}",
                work(model, budget),
                [data, vars(budget)],
                self.seed,
                [cells[parent] for parent in parents],
                group,
                1.0 if tensor else budget.steps(model.rank) * step_cost(model, objective.rows),
            )
        return cells


def model_labels(model: Spec) -> Labels:
    size = model.purification if model.family.purified else None
    return {"model": model.name, "rank": model.rank, "purification": size}
