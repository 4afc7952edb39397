"""The members of a mixture, in teams.

One network hands a dependence on from column to column, and loses some of it at each. So a team
first divides the rows among latent classes, and each of its members learns mostly from one. What
the classes explain then reaches all columns at once. Every team draws classes of its own.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from tnexp.data.rows import Rows
from tnexp.fitting.prepared import Prepared
from tnexp.fitting.smoothed import Recipe, at
from tnexp.fitting.spec import Spec
from tnexp.models.network import TensorNetwork
from tnexp.models.queries import class_posteriors
from tnexp.models.topology import Topology
from tnexp.structure.trees import dependence_tree

# For each row of its own class, a member sees this much of all rows.
_OTHERS = 0.06
# A class has a tree of its own in so far as the table has this many rows for each column.
_ROWS_PER_COLUMN = 8
# Classes are taken this early, while they still differ from team to team.
CLASSES_CHECKPOINT = 0


class Teams(Prepared):
    """Rows, with the classes and trees of all members that have been asked for."""

    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        super().__init__(rows)
        self._seed = int(rng.integers(2**63))
        self._classes, self._member_tree = cache(self._find_classes), cache(self._find_tree)

    def _find_classes(self, team: int, size: int) -> np.ndarray:
        """(class, row): probabilities."""
        if size == 1:
            return np.ones((1, len(self.rows)), np.float32)
        star = Recipe(Spec("hmm", size), Topology.star(len(self.rows.sizes)))
        network = at(
            star.checkpoints(self, np.random.default_rng([self._seed, team])), CLASSES_CHECKPOINT
        )
        found = np.zeros((size, len(self.rows)), np.float32)
        found[: network.bonds[0]] = class_posteriors(network, self.rows.codes).T
        return found

    def share(self, size: int, member: int) -> float:
        """The member's weight within its team of that size."""
        team, own = divmod(member, size)
        return max(
            1e-9, float(self._classes(team, size)[own] @ self.rows.weights) / self.rows.total
        )

    def _factors(self, size: int, member: int, others: float) -> np.ndarray:
        """What each row's weight is multiplied by. Over a team, that adds up to 1."""
        own = self._classes(member // size, size)[member % size].astype(float)
        return (own + others * self.share(size, member)) / (1 + others)

    def _find_tree(self, size: int, member: int) -> Topology:
        """The rows are also jittered as in a mild bootstrap, so that no two trees are alike."""
        rows, rng = self.rows, np.random.default_rng([self._seed, size, member])
        others = max(_OTHERS, _ROWS_PER_COLUMN * len(rows.sizes) / rows.total)
        factors = self._factors(size, member, others)
        weights = factors * (rng.gamma(2 * rows.weights) / 2 + 1e-9 * rows.weights)
        # Weights count as rows, and unequal ones are worth this many.
        worth = (factors @ rows.weights) / (factors**2 @ rows.weights)
        return dependence_tree(replace(rows, weights=weights * worth))

    def course(
        self, recipe: Recipe, member: int | None, rng: np.random.Generator
    ) -> Iterator[TensorNetwork]:
        """A member's fits, checkpoint by checkpoint. None stands for a network on its own."""
        data: Prepared = self
        if member is not None and not recipe.topology:
            recipe = recipe._replace(topology=self._member_tree(recipe.team, member))
        if member is not None and recipe.team > 1:
            weights = self.rows.weights * self._factors(recipe.team, member, _OTHERS)
            data = Prepared(replace(self.rows, weights=weights))
            # The team as a whole would otherwise get the smoothing once for each member.
            recipe = recipe._replace(smoothing=recipe.smoothing / recipe.team**0.5)
        yield from recipe.checkpoints(data, rng)
