"""What to fit, and what it starts from: itself one rank lower, and the models that it contains."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnexp.models.families import FAMILIES, Family, family_named
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import Topology


class Spec(NamedTuple):
    """A family, a rank and a purification size."""

    name: str
    rank: int
    purification: int = 1

    @classmethod
    def of(cls, name: str, rank: int, purification: int) -> Spec:
        """With `purification` only if the family has one."""
        return cls(name, rank, purification if family_named(name).purified else 1)

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> Spec:
        """From a result's row, in which only an LPS has a `purification`."""
        size = row["purification"] if FAMILIES[row["model"]].purified else 1
        return cls(row["model"], int(row["rank"]), int(size))

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    def __str__(self) -> str:
        return f"{self.name}/{self.rank}" + f"/μ={self.purification}" * self.family.purified

    def capped(self, sizes: Sequence[int], topology: Topology | None = None) -> Spec:
        """At the largest rank, up to its own, that columns of these sizes can use."""
        return self._replace(rank=max(self.bonds(sizes, topology or _in_order(sizes))))

    def bonds(self, sizes: Sequence[int], topology: Topology) -> list[int]:
        by_site = [sizes[column] for column in topology.columns]
        return self.family.bonds(by_site, self.rank, self.purification, topology.above)

    def shapes(
        self, sizes: Sequence[int], topology: Topology, trimmed: bool = True
    ) -> list[tuple[int, int, int, int]]:
        """Of each site's core. Unless `trimmed`, all inner bonds are equal."""
        visible, sizes = topology.visible, [*sizes, *[1] * len(topology.owners)]
        bonds = self.bonds(sizes if trimmed else [self.rank] * len(sizes), visible)
        right = [bonds[1 + site] for site in visible.sites]
        right += [*(right[column] for column in topology.owners), bonds[0]]
        for column in topology.owners:
            right[column] = 1
        parents, slices = topology.parents, self.purification
        return [(right[parents[k]], sizes[k], slices, right[k]) for k in topology.columns]

    def blank(
        self, sizes: Sequence[int], topology: Topology | None = None, trimmed: bool = True
    ) -> TensorNetwork:
        """A network of zeros that shows the shapes; by default, a chain in the table's order."""
        shapes = self.shapes(sizes, topology := topology or _in_order(sizes), trimmed)
        return TensorNetwork.of(self.family, list(map(np.zeros, shapes)), topology)

    def parents(self, ladder: Sequence[int] | None, families: Collection[str]) -> list[Spec]:
        """What it starts from, among `families`. `ladder` lists the ranks; None is all."""
        rungs = [r for r in ([self.rank - 1] if ladder is None else ladder) if 0 < r < self.rank]
        parents = [self._replace(rank=max(rungs))] if rungs else []
        if self.purification > 2:
            parents.append(self._replace(purification=self.purification - 1))
        names = [name for name in self.family.contains if name in families]
        return parents + [Spec.of(name, self.rank, self.purification) for name in names]


def _in_order(sizes: Sequence[int]) -> Topology:
    return Topology.path(range(len(sizes)))


def ancestry(
    specs: Sequence[Spec], ladder: Sequence[int] | None = None, families: Collection[str] = FAMILIES
) -> dict[Spec, list[Spec]]:
    """The parents of each of `specs` and of all their ancestors, parents first."""
    found: dict[Spec, list[Spec]] = {}
    stack = list(specs)
    while stack:
        if (spec := stack.pop()) not in found:
            found[spec] = spec.parents(ladder, families)
            stack += found[spec]
    place = {name: k for k, name in enumerate(FAMILIES)}
    order = sorted(found, key=lambda spec: (spec.rank, place[spec.name], spec.purification))
    return {spec: found[spec] for spec in order}
