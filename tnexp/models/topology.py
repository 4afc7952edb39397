"""Which column hangs on which."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

ROOT = -1


@dataclass(frozen=True)
class Topology:
    """`parents[k]` is column k's parent, or ROOT.

    A *site* is a place in the depth-first order of the columns, in which each column's largest
    branch comes last. In a chain, that is the order along it.
    """

    parents: tuple[int, ...]

    @classmethod
    def path(cls, order: Iterable[int]) -> "Topology":
        """The chain that passes through the columns in this order."""
        parents = {column: parent for parent, column in pairwise([ROOT, *order])}
        return cls(tuple(int(parents[column]) for column in range(len(parents))))

    @cached_property
    def columns(self) -> tuple[int, ...]:
        """Each site's column."""
        children: dict[int, list[int]] = {k: [] for k in range(ROOT, len(self.parents))}
        for column, parent in enumerate(self.parents):
            children.get(parent, []).append(column)
        reached, sizes = [ROOT], dict[int, int]()
        for column in reached:
            reached += children[column]
        if len(reached) < len(children):
            raise ValueError("its parents do not form a tree")
        for column in reversed(reached):
            sizes[column] = 1 + sum(sizes[child] for child in children[column])
        order, stack = [], [ROOT]
        while stack:
            order.append(stack.pop())
            stack += sorted(children[order[-1]], key=lambda child: (-sizes[child], -child))
        return tuple(order[1:])

    @cached_property
    def sites(self) -> tuple[int, ...]:
        """Each column's site."""
        return tuple(sorted(range(len(self.parents)), key=self.columns.__getitem__))

    @cached_property
    def above(self) -> tuple[int, ...]:
        """Each site's parent site, or ROOT."""
        sites = (*self.sites, ROOT)
        return tuple(sites[self.parents[column]] for column in self.columns)

    @cached_property
    def leaves(self) -> frozenset[int]:
        """The sites without children."""
        return frozenset(range(len(self.parents))) - set(self.above)

    @property
    def is_chain(self) -> bool:
        return len(self.leaves) == 1
