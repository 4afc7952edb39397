"""Bayesian networks. Independent columns and a Chow-Liu tree are networks too."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tnexp.data.rows import MISSING, Rows
from tnexp.limits import require_memory

Graph = Sequence[tuple[int, ...]]  # each column's parents
# The names that they go by in results and model files.
GRAPHS = ("independent", "chow_liu", "bayesnet")
# Rows with gaps are summed out together while the largest table involved stays below this size.
_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class BayesNet:
    """`tables[k]` is P(column k | its parents), with axes (parents..., column)."""

    parents: Graph
    tables: Sequence[np.ndarray]

    @classmethod
    def fit(cls, rows: Rows, parents: Graph, pseudo_count: float = 0.0) -> BayesNet:
        """Count each table on the rows where all its columns are known; an empty one is uniform."""
        tables = []
        for child, family in enumerate(parents):
            counts = rows.counts([*family, child]) + pseudo_count
            counts += counts.sum(axis=-1, keepdims=True) == 0
            tables.append(counts / counts.sum(axis=-1, keepdims=True))
        return cls(parents, tables)

    @property
    def n_params(self) -> int:
        return sum(table.size - table.size // table.shape[-1] for table in self.tables)

    def log_prob(self, codes: np.ndarray) -> np.ndarray:
        """The log-probability of each row, with missing cells summed out exactly."""
        logs, gaps = np.empty(len(codes)), (codes == MISSING).any(axis=1)
        pending = [rows for rows in (np.flatnonzero(~gaps), np.flatnonzero(gaps)) if len(rows)]
        while pending:
            rows = pending.pop()
            order, cells = self._elimination_order((codes[rows] == MISSING).any(axis=0))
            if len(rows) > 1 and order and cells * len(rows) > _CELLS:
                pending += np.array_split(rows, 2)
                continue
            require_memory(24 * cells, "summing out a row of this network", "leave out bayesnet")
            with np.errstate(divide="ignore"):
                logs[rows] = self._eliminate(codes[rows], order)
        return logs

    def _elimination_order(self, hidden: np.ndarray) -> tuple[list[int], int]:
        """The hidden columns, cheapest first, and the size of the largest table on the way."""
        near: dict[int, set[int]] = defaultdict(set)
        for child, family in enumerate(self.parents):
            scope = {column for column in (*family, child) if hidden[column]}
            for column in scope:
                near[column] |= scope

        def cost(column: int) -> int:
            return math.prod(self.tables[other].shape[-1] for other in near[column])

        order, largest, costs = [], 1, {column: cost(column) for column in near}
        while costs:
            column = min(costs, key=costs.__getitem__)
            order.append(column)
            largest = max(largest, costs.pop(column))
            for other in near[column] - {column}:
                near[other] = (near[other] | near[column]) - {column}
                costs[other] = cost(other)
        return order, largest

    def _eliminate(self, codes: np.ndarray, order: list[int]) -> np.ndarray:
        """Variable elimination for all rows at once. A factor's axes are (row, its columns...)."""
        turn = {column: k for k, column in enumerate(order)}
        logs, buckets = np.zeros(len(codes)), defaultdict(list)

        def put(scope: list[int], factor: np.ndarray) -> None:
            size = factor.reshape(len(factor), -1).max(axis=1)
            logs[:] += np.log(size)
            if scope:
                scaled = (factor.T / np.where(size > 0, size, 1)).T
                buckets[min(scope, key=turn.__getitem__)].append((scope, scaled))

        for child, (family, table) in enumerate(zip(self.parents, self.tables, strict=True)):
            columns = [*family, child]
            seen = [k for k, column in enumerate(columns) if column not in turn]
            front = np.moveaxis(table, seen, range(len(seen)))
            factor = front[tuple(codes[:, columns[k]] for k in seen)] if seen else table[None]
            put([column for column in columns if column in turn], factor)
        for column in order:
            cell = codes[:, [column]]
            scope = [column]
            product = (cell == MISSING) | (cell == np.arange(self.tables[column].shape[-1]))
            for others, factor in buckets.pop(column):
                joint = scope + [other for other in others if other not in scope]
                product = np.einsum(
                    product, [..., *range(len(scope))],
                    factor, [..., *map(joint.index, others)], [..., *range(len(joint))],
                )  # fmt: skip
                scope = joint
            put(scope[1:], product.sum(axis=1))
        return logs
