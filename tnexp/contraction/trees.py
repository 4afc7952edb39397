"""Prefix and suffix trees: rows that begin or end alike share that part of the work.

    root ─ a ─┬─ b ─┤ cut ├─ c ─┬─ e ─ root        rows: a b c e,  a b d e,  a c d e
              └─ c ─┤     ├─ d ─┘

A row is a pair of leaves, one on each side of the cut. A missing cell is one more symbol.
"""

from typing import NamedTuple

import numpy as np

from tnexp.contraction.jit import jit, plain


class Trees(NamedTuple):
    """Both trees, level by level. A level is named by its site, and its nodes are sorted by symbol.

    cut      sites below it belong to the prefix tree, the others to the suffix tree
    parents  (site, node): the node's parent, on the level one site nearer to the root
    bounds   (site, symbol): the first node with that symbol; the last entry is the level's size
    leaves   (side, row): the row's leaf in the prefix tree and in the suffix tree
    """

    cut: int
    parents: np.ndarray
    bounds: np.ndarray
    leaves: np.ndarray


def build_trees(codes: np.ndarray, sizes: np.ndarray) -> Trees:
    """Trees for `codes` (row, site; -1 is missing), cut where they have the fewest nodes."""
    symbols = np.ascontiguousarray(np.where(codes < 0, sizes, codes).T, dtype=np.uint32)
    sites, rows = symbols.shape
    parents = np.empty((2, sites, rows), np.uint32)
    bounds = np.zeros((2, sites, sizes.max() + 2), np.int64)
    nodes = np.zeros((2, sites + 1, rows), np.uint32)
    for side, ordered in enumerate((symbols, symbols[::-1].copy())):
        _grow(ordered, parents[side], bounds[side], nodes[side], np.zeros((2, rows), np.uint32))
    totals = np.zeros((2, sites + 1), np.int64)
    totals[:, 1:] = bounds[:, :, -1].cumsum(axis=1)
    cut = int(np.argmin(totals[0] + totals[1, ::-1]))
    return Trees(
        cut,
        np.concatenate([parents[0, :cut], parents[1, : sites - cut][::-1]]),
        np.concatenate([bounds[0, :cut], bounds[1, : sites - cut][::-1]]),
        np.array([nodes[0, cut], nodes[1, sites - cut]]),
    )


@jit
def _grow(
    symbols: np.ndarray,
    parents: np.ndarray,
    bounds: np.ndarray,
    nodes: np.ndarray,
    orders: np.ndarray,
) -> None:
    """Fill one full tree by a radix sort of the rows. `nodes` is (depth, row): the row's node."""
    sites, rows = symbols.shape
    for row in range(rows):
        orders[0, row] = row
    for site in range(sites):
        column, ends = symbols[site], bounds[site]
        before, after = orders[site % 2], orders[1 - site % 2]
        for symbol in column:
            ends[symbol + 1] += 1
        for symbol in range(1, len(ends)):
            ends[symbol] += ends[symbol - 1]
        for row in before:
            after[ends[column[row]]] = row
            ends[column[row]] += 1
        # The rows are now sorted by symbol, then by parent: each new pair is a new node.
        count = start = 0
        for symbol in range(len(ends)):
            stop, ends[symbol] = ends[symbol], count
            previous = -1
            for position in range(start, stop):
                row = after[position]
                parent = plain(nodes[site, row])
                count += parent != previous
                parents[site, count - 1] = previous = parent
                nodes[site + 1, row] = count - 1
            start = stop
