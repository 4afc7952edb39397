"""Trees that join each column to those that it depends on most (Chow and Liu, 1968)."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from tnexp.data.rows import Rows
from tnexp.models.topology import CHAIN, ROOT, TREE, Topology
from tnexp.structure.dependence import (
    chance,
    coarse,
    evidence,
    grouped_labels,
    label_groups,
    marks_of,
)

# A tree is found from at most this many rows, and this many rows × labels.
_ROWS, _MARKS = 20_000, 20_000_000
# Pairs of labels are counted in blocks of about this many.
_BLOCK = 2**22
# Of a column's links to those before it, this many of the strongest are considered.
_LINKS = 64


def rows_used(rows: Rows) -> int:
    return min(len(rows), _ROWS, max(500, _MARKS // grouped_labels(rows)))


def dependence_tree(rows: Rows, plain: bool = False) -> Topology:
    """The tree with the most mutual information, rooted at its centre.

    Unless `plain`, labels are grouped, and only what lies beyond chance counts.
    """
    if len(rows) > (most := rows_used(rows)):
        draws = np.random.default_rng(0).multinomial(most, rows.weights / rows.total)
        rows = replace(rows, weights=draws * (min(most, rows.total) / most)).take(draws > 0)
    rows = (
        rows
        if plain and len(rows) * sum(rows.sizes) <= _MARKS
        else coarse(rows, label_groups(rows))
    )
    sizes, marks, count = np.array(rows.sizes), marks_of(rows, np.float32), len(rows.sizes)
    starts, links = np.cumsum([0, *sizes]), []
    step = max(1, int(_BLOCK / sizes.mean() / starts[-1]))
    for low in range(0, count, step):
        high = min(low + step, count)
        counts = marks[:, starts[low] : starts[high]].T @ marks[:, : starts[high]]
        blocks = sizes[low:high], sizes[:high]
        gains = (evidence(counts, *blocks)[0] - chance(*blocks) * (not plain)) / rows.total
        costs = np.exp(-gains.clip(-100))
        costs[np.arange(low, high)[:, None] <= np.arange(high)] = np.inf
        best = np.argpartition(costs, min(_LINKS, high) - 1, axis=1)[:, :_LINKS]
        later, picks = np.nonzero(best < np.arange(low, high)[:, None])
        links.append((costs[later, best[later, picks]], later + low, best[later, picks]))
    costs, *ends = map(np.concatenate, zip(*links, strict=True))
    return _rooted(coo_array((costs, np.array(ends, np.int32)), shape=(count, count)))


def fixed_topology(shape: str, rows: Rows) -> Topology:
    """The chain in the table's own order, the star, or the Chow-Liu tree."""
    if shape == TREE:
        return dependence_tree(rows, plain=True)
    return (
        Topology.path(range(len(rows.sizes))) if shape == CHAIN else Topology.star(len(rows.sizes))
    )


def _rooted(links: coo_array) -> Topology:
    """The cheapest tree, hung from the middle of its longest path."""
    tree = minimum_spanning_tree(links)
    end = breadth_first_order(tree, 0, directed=False)[0][-1]
    order, above = breadth_first_order(tree, end, directed=False)
    path = [order[-1]]
    while path[-1] != end:
        path.append(above[path[-1]])
    parents = breadth_first_order(tree, path[len(path) // 2], directed=False)[1]
    return Topology(tuple(np.maximum(parents, ROOT).tolist()))
