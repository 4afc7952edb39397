"""Orders for a chain's columns. A bond must carry whatever the columns on its two sides share."""

import numpy as np
from scipy.sparse import coo_array

from tnexp.data.rows import Rows
from tnexp.models.topology import Topology
from tnexp.structure.dependence import dependence

# With more labels than this in all, the columns keep their order.
_MOST_LABELS = 4000
_SAMPLE = 20_000


def candidate_chains(rows: Rows, rng: np.random.Generator) -> list[Topology]:
    """The table's own order, a path of strong neighbours, and an arrangement with short links."""
    orders = [list(range(len(rows.sizes)))]
    if len(rows.sizes) > 2 and sum(rows.sizes) <= _MOST_LABELS:
        strength = dependence(rows.take(rng.permutation(len(rows))[:_SAMPLE]))
        orders.append(_path(strength))
        orders.append(_arranged(_strong_links(strength), orders[-1]))
    return list(dict.fromkeys(map(Topology.path, orders)))


def _path(strength: np.ndarray) -> list[int]:
    """Join the two most dependent loose ends, again and again."""
    count = len(strength)
    pieces = {column: [column] for column in range(count)}  # by either end
    firsts, seconds = np.triu_indices(count, 1)
    strongest = np.argsort(-strength[firsts, seconds], kind="stable")
    for a, b in zip(firsts[strongest].tolist(), seconds[strongest].tolist(), strict=True):
        if a in pieces and b in pieces and pieces[a] is not pieces[b]:
            left, right = pieces.pop(a), pieces.pop(b)
            joined = left[:: 1 if left[-1] == a else -1] + right[:: 1 if right[0] == b else -1]
            pieces[joined[0]] = pieces[joined[-1]] = joined
    return next(iter(pieces.values()))


def _strong_links(strength: np.ndarray) -> np.ndarray:
    """Each column's few strongest links. The weaker ones mostly follow from those."""
    links = np.maximum(strength, 0)
    np.fill_diagonal(links, 0)
    floor = np.sort(links, axis=1)[:, -min(4, len(links))][:, None]
    links = np.where(links >= floor, links, 0)
    return links + links.T


def _arranged(links: np.ndarray, start: list[int]) -> list[int]:
    """Reduce Σ link × distance, the total of the links across all bonds.

    Each column in turn moves to its best place, from `start` and from the spectral order.
    """
    sparse, dense = coo_array(links), links + 1e-3 * links.mean() + 1e-12
    spectral = np.argsort(np.linalg.eigh(np.diag(dense.sum(axis=1)) - dense)[1][:, 1])
    results = []
    for order in (np.array(start), spectral):
        for _ in range(8):
            before = order
            for column in before:
                order = _best_place(sparse, order, column)
            if (order == before).all():
                break
        place = np.argsort(order)
        results.append(((links * np.abs(place[:, None] - place)).sum(), order.tolist()))
    return min(results)[1]


def _best_place(links: coo_array, order: np.ndarray, column: int) -> np.ndarray:
    rest = order[order != column]
    place = np.zeros(len(order), int)
    place[rest] = np.arange(len(rest))
    # The cost of slot k: the other links that it lengthens by one, and the column's own links.
    a, b, weight = links.row, links.col, links.data
    others = (a != column) & (b != column) & (place[a] < place[b])
    across = np.bincount(place[a[others]] + 1, weight[others], len(order))
    across = (across - np.bincount(place[b[others]] + 1, weight[others], len(order))).cumsum()
    own = a == column
    gaps = np.arange(len(order))[:, None] - place[b[own]]
    cost = across + np.where(gaps > 0, gaps, 1 - gaps) @ weight[own]
    return np.insert(rest, np.argmin(cost), column)
