"""What to fit, and what it starts from: itself one rank lower, and the models that it contains."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnexp.data.rows import Rows
from tnexp.limits import require_memory
from tnexp.models.families import FAMILIES, Family, family_named


class Model(NamedTuple):
    """A family, a rank and a purification size."""

    name: str
    rank: int
    purification: int = 1

    @classmethod
    def of(cls, name: str, rank: int, purification: int) -> "Model":
        """The model, with `purification` only if its family has one."""
        return cls(name, rank, purification if family_named(name).purified else 1)

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> "Model":
        """The model of a result's row, in which only an LPS has a `purification`."""
        size = row["purification"] if FAMILIES[row["model"]].purified else 1
        return cls(row["model"], int(row["rank"]), int(size))

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    def capped(self, sizes: Sequence[int]) -> "Model":
        """The model at the largest rank, up to its own, that columns of these sizes can use."""
        return self._replace(rank=max(self.family.bonds(sizes, self.rank, self.purification)))

    def __str__(self) -> str:
        size = f"/μ={self.purification}" if self.family.purified else ""
        return f"{self.name}/{self.rank}{size}"

    def step_cost(self, rows: Rows) -> float:
        """A rough count of seconds for one gradient on one core.

        It comes from sizes alone, never from a clock, so plans made with it are reproducible.
        """
        family, rank, labels = self.family, self.rank, sum(rows.sizes)
        parts = 2 if family.complex else 1
        vector = 8 + 1.2 * rank * parts + 0.17 * (rank * parts) ** 2
        matrix = 30 + 1.5 * parts * rank**2 + 0.33 * parts**1.5 * self.purification * rank**3
        step = matrix if family.purified or (family.squared and rows.has_gaps) else vector
        norm = labels * (1000 + 12 * vector + (matrix if family.squared else 0))
        return 1e-9 * (0.7 * rows.codes.size * step + norm + 2e4)

    def parents(self, ladder: Sequence[int] | None = None, tensor: bool = False) -> list["Model"]:
        """What this model starts from. `ladder` lists the ranks to climb by; by default, all.

        A tensor's `mps_pos` does without the HMM, which serves only as a baseline for tables.
        """
        rungs = [r for r in ([self.rank - 1] if ladder is None else ladder) if 0 < r < self.rank]
        parents = [self._replace(rank=max(rungs))] if rungs else []
        if self.purification > 2:
            parents.append(self._replace(purification=self.purification - 1))
        names = [name for name in self.family.contains if not (tensor and name == "hmm")]
        return parents + [Model.of(name, self.rank, self.purification) for name in names]


def ancestry(
    models: Sequence[Model], ladder: Sequence[int] | None = None, tensor: bool = False
) -> dict[Model, list[Model]]:
    """The parents of each of `models` and of all their ancestors, parents first."""
    found: dict[Model, list[Model]] = {}
    stack = list(models)
    while stack:
        if (model := stack.pop()) not in found:
            found[model] = model.parents(ladder, tensor)
            stack += found[model]
    place = {name: k for k, name in enumerate(FAMILIES)}
    return {
        m: found[m] for m in sorted(found, key=lambda m: (m.rank, place[m.name], m.purification))
    }


def require_room(models: Sequence[Model], rows: Rows, copies: int = 40) -> None:
    """Refuse models whose training would pass the memory limit.

    A search's candidates, gradients and history come to about 40 `copies` of the cores.
    """
    for model in {model.name: model for model in sorted(models)}.values():
        family = model.family
        bonds = np.array(family.bonds(rows.sizes, model.rank, model.purification), float)
        parts = 2 if family.complex else 1
        params = parts * model.purification * float((bonds[:-1] * rows.sizes * bonds[1:]).sum())
        tape = 32 * parts * float((bonds ** (2 if family.squared else 1)).sum())
        needed = 8 * (copies * params + 2 * tape) + 12 * rows.codes.size
        require_memory(needed, f"{model.name} at rank {model.rank:,}", "choose a lower rank")
