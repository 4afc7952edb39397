"""Which column hangs on which.

    chain   a ── b ── c        star      ┌─ a        tree        ┌─ c
                                      • ─┼─ b              a ── b ┤
                                         └─ c                     └─ d

A factored core is two cores: a *hidden* one with a single symbol holds the transition, and the
column hangs on it as a leaf, beside its own children.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

ROOT = -1
SHAPES = CHAIN, TREE, STAR = "chain", "tree", "star"


@dataclass(frozen=True)
class Topology:
    """`parents[k]` is column k's parent, or ROOT.

    A *site* is a place in the depth-first order of the columns, in which each column's largest
    branch comes last. In a chain, that is the order along it.

    `owners` are the factored columns. Their hidden cores count as further columns, after the rest.
    """

    parents: tuple[int, ...]
    owners: tuple[int, ...] = ()

    @classmethod
    def path(cls, order: Iterable[int]) -> Topology:
        """The chain that passes through the columns in this order."""
        parents = {column: parent for parent, column in pairwise([ROOT, *order])}
        return cls(tuple(int(parents[column]) for column in range(len(parents))))

    @classmethod
    def star(cls, count: int) -> Topology:
        return cls((ROOT,) * count)

    def factored(self, owners: Iterable[int]) -> Topology:
        """With a hidden core in the place of each of these columns."""
        hidden = {column: len(self.parents) + k for k, column in enumerate(owners)}
        moved = [hidden.get(parent, parent) for parent in self.parents]
        own = (hidden.get(column, parent) for column, parent in enumerate(moved))
        return Topology((*own, *(moved[column] for column in hidden)), tuple(hidden))

    @cached_property
    def visible(self) -> Topology:
        """The inverse of `factored`."""
        if not self.owners:
            return self
        hidden = dict(zip(self.owners, self.parents[self.width :], strict=True))
        names = (*range(self.width), *self.owners, ROOT)
        return Topology(tuple(names[hidden.get(k, self.parents[k])] for k in range(self.width)))

    @property
    def width(self) -> int:
        """The number of the table's own columns."""
        return len(self.parents) - len(self.owners)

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
        """The site of each of the table's columns."""
        return tuple(np.argsort(self.columns)[: self.width].tolist())

    @cached_property
    def above(self) -> tuple[int, ...]:
        """Each site's parent site, or ROOT."""
        sites = (*np.argsort(self.columns).tolist(), ROOT)
        return tuple(sites[self.parents[column]] for column in self.columns)

    @cached_property
    def leaves(self) -> frozenset[int]:
        """The sites without children."""
        return frozenset(range(len(self.parents))) - set(self.above)

    @property
    def shape(self) -> str:
        leaves = len(self.visible.leaves)
        return CHAIN if leaves == 1 else STAR if leaves == self.width else TREE
