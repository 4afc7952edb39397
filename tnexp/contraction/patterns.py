"""Rows that agree on all the columns behind a message share that message.

    start ─ a ─┬─ b ─┤ meet ├─ c ─┬─ e ─ start        rows: a b c e,  a b d e,  a c d e
               └─ c ─┤      ├─ d ─┘

Each step has a *node* for each distinct pattern. A missing cell is one more symbol.
"""

from typing import NamedTuple

import numpy as np

from tnexp.contraction.jit import jit, plain
from tnexp.contraction.schedule import FIRST, PRODUCT, SECOND, SITE, SLOT, START, Schedule


class Patterns(NamedTuple):
    """The steps to take on some rows, and each step's nodes, sorted by symbol.

    steps    the down walk up to step `middle`, then the up walk
    sources  (step, input, node): the node of that input from which this one is made
    bounds   (step, symbol): the first node with that symbol; the last entry counts the nodes
    leaves   (side, row): the row's node at the end of each walk
    """

    steps: np.ndarray
    middle: int
    sources: np.ndarray
    bounds: np.ndarray
    leaves: np.ndarray


def by_site(codes: np.ndarray, columns: tuple[int, ...]) -> np.ndarray:
    """From (row, column) to (site, row). A site beyond the table's columns has one symbol."""
    symbols = codes.T.take(columns, axis=0, mode="clip")
    if len(columns) > codes.shape[1]:
        symbols[np.array(columns) >= codes.shape[1]] = 0
    return symbols


def find_patterns(schedule: Schedule, codes: np.ndarray, sizes: np.ndarray) -> Patterns:
    """For `codes` (site, row; -1 is missing). The walks meet where they have the fewest nodes."""
    symbols = np.ascontiguousarray(np.where(codes < 0, sizes[:, None], codes), dtype=np.uint32)
    (steps, stops), rows = schedule, codes.shape[1]
    second = stops[1, -1]  # where the up walk starts
    sources = np.empty((len(steps), 2 if len(steps) > 2 * len(sizes) + 2 else 1, rows), np.uint32)
    bounds = np.zeros((len(steps), sizes.max() + 2), np.int64)
    nodes = np.zeros((len(steps), rows), np.uint32)
    orders = np.empty((steps[:, SLOT].max() + 1, rows), np.uint32)
    _grow(steps, symbols, sources, bounds, nodes, orders, np.empty(rows + 1, np.int64))
    last = stops[:, bounds[:, -1].cumsum()[stops].sum(axis=0).argmin()]
    kept = np.concatenate([np.arange(last[0] + 1), np.arange(second, last[1] + 1)])
    return Patterns(steps[kept], int(last[0]), sources[kept], bounds[kept], nodes[last])


@jit
def _grow(
    steps: np.ndarray, symbols: np.ndarray, sources: np.ndarray, bounds: np.ndarray,
    nodes: np.ndarray, orders: np.ndarray, spare: np.ndarray,
) -> None:  # fmt: skip
    """Find every step's nodes by a radix sort of the rows. `nodes` is (step, row): the row's node.

    In a product, the node of the second input serves as the symbol.
    """
    for step in range(len(steps)):
        site = steps[step, SITE]
        first, second = step - steps[step, FIRST], step - steps[step, SECOND]
        before, after = orders[steps[first, SLOT]], orders[steps[step, SLOT]]
        if site == START:
            for row in range(len(after)):
                after[row] = row
            bounds[step, -1] = 1
            continue
        column = nodes[second] if site == PRODUCT else symbols[site]
        ends = spare[: bounds[second, -1] + 1] if site == PRODUCT else bounds[step]
        for symbol in range(len(ends)):
            ends[symbol] = 0
        for symbol in column:
            ends[symbol + 1] += 1
        for symbol in range(1, len(ends)):
            ends[symbol] += ends[symbol - 1]
        for row in before:
            after[ends[column[row]]] = row
            ends[column[row]] += 1
        # The rows are now sorted by symbol, then by source: each new pair is a new node.
        count = start = 0
        for symbol in range(len(ends)):
            stop, ends[symbol] = ends[symbol], count
            previous = -1
            for position in range(start, stop):
                row = after[position]
                source = plain(nodes[first, row])
                count += source != previous
                sources[step, -1, count - 1] = symbol
                sources[step, 0, count - 1] = previous = source
                nodes[step, row] = count - 1
            start = stop
        bounds[step, -1] = count
