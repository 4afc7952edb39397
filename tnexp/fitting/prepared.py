"""Rows to train on, with what all fits to them can share."""

from functools import cache, cached_property

import numpy as np

from tnexp.contraction.patterns import by_site, find_patterns
from tnexp.contraction.schedule import PRODUCT, SITE, schedule_of
from tnexp.data.rows import Rows
from tnexp.fitting import neighbours
from tnexp.models.topology import Topology
from tnexp.optimise.minibatch import batch_rows
from tnexp.structure.trees import dependence_tree

# A start's marginals come from no more rows than this.
_ENOUGH = 50_000


class Prepared:
    """Each of these is computed when it is first asked for."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.nodes = rows, cache(self._nodes)

    @cached_property
    def ways(self) -> neighbours.Ways:
        return neighbours.ways(self.rows)

    @cached_property
    def marginals(self) -> list[np.ndarray]:
        some = self.rows.sample(_ENOUGH)
        counts = (some.counts([column]) + 0.5 for column in range(len(some.sizes)))
        return [count / count.sum() for count in counts]

    @cached_property
    def tree(self) -> Topology:
        return dependence_tree(self.rows)

    def _nodes(self, topology: Topology) -> tuple[float, float]:
        """How many nodes a row adds to a batch: at inner sites, and at products."""
        batch, columns = self.rows.sample(batch_rows(self.rows)), topology.columns
        sizes = np.take([*self.rows.sizes, 1], columns, mode="clip")
        found = find_patterns(schedule_of(topology.above), by_site(batch.codes, columns), sizes)
        sites, counts = found.steps[:, SITE], found.bounds[:, -1] / len(batch)
        inner = np.isin(sites, topology.above) & (sites >= 0)
        return counts[inner].sum(), counts[sites == PRODUCT].sum()
