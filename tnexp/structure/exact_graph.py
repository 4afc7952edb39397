"""The Bayesian network with the best BIC score, exactly.

A family's score is its log-likelihood less (ln n)/2 for each free parameter. First list, for each
column, the parent sets that beat all their subsets. Then a dynamic programme over the subsets of
columns finds the best order in which to take from those lists (Silander and Myllymäki, 2006).
"""

import math

import numpy as np

from tnexp.contraction.jit import helper, jit
from tnexp.data.rows import Rows
from tnexp.models.bayesnet import Graph

# The programme keeps a score for each of the 2^N subsets.
_MOST_COLUMNS = 24
# The listing gives up after visiting this many cells for a column, or keeping this many sets.
_VISITS, _SETS = 150_000_000, 4096


def exact_graph(rows: Rows) -> Graph | None:
    """The optimal graph, or None if it is not affordable.

    With missing cells, a family's log-likelihood is its mean over the available rows, times n.
    """
    rows, count = rows.distinct(), len(rows.sizes)
    if count > _MOST_COLUMNS or len(rows) * max(rows.sizes) > _VISITS // 4:
        return None
    columns, sizes = np.ascontiguousarray(rows.codes.T, np.int64), np.array(rows.sizes, np.int64)
    masks, scores = np.zeros((count, _SETS), np.int64), np.zeros((count, _SETS))
    groups = np.zeros((count + 1, len(rows)), np.int64)
    for child in range(count):
        kept = _parent_sets(
            columns, rows.weights, sizes, child, penalty(rows), groups, masks[child], scores[child]
        )
        if kept < 0:
            return None
        best_first = np.argsort(-scores[child, :kept], kind="stable")
        for array in masks, scores:
            array[child, :kept] = array[child, best_first]
    last = np.empty(2**count, np.uint8)
    _best_orders(masks, scores, np.empty(2**count), last)
    parents: list[tuple[int, ...]] = [()] * count
    left = 2**count - 1
    while left:
        child = int(last[left])
        left ^= 1 << child
        mask = next(mask for mask in masks[child].tolist() if not mask & ~left)
        parents[child] = tuple(column for column in range(count) if mask >> column & 1)
    return parents


def penalty(rows: Rows) -> float:
    """BIC's price of a parameter."""
    return math.log(max(rows.total, 2.0)) / 2


@helper
def _log_likelihood(
    groups: np.ndarray, child: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> float:
    """The mean of log P(child | group) over the rows that have both. `counts` is zeroed scratch."""
    for row in range(len(child)):
        if groups[row] >= 0 and child[row] >= 0:
            counts[groups[row], child[row]] += weights[row]
    total = available = 0.0
    for group in range(len(counts)):
        together = 0.0
        for label in range(counts.shape[1]):
            together += counts[group, label]
        available += together
        for label in range(counts.shape[1]):
            if 0.0 < counts[group, label] < together:
                total += counts[group, label] * math.log(counts[group, label] / together)
            counts[group, label] = 0.0
    return total / available if available else -np.inf


@helper
def _refine(
    groups: np.ndarray, column: np.ndarray, size: int, ids: np.ndarray, out: np.ndarray
) -> int:
    """Split the groups of rows by one more column. Returns how many there now are."""
    count = 0
    for row in range(len(column)):
        out[row] = -1
        if groups[row] >= 0 and column[row] >= 0:
            key = groups[row] * size + column[row]
            if not ids[key]:
                count += 1
                ids[key] = count
            out[row] = ids[key] - 1
    for row in range(len(column)):
        if out[row] >= 0:
            ids[groups[row] * size + column[row]] = 0
    return count


@jit
def _parent_sets(
    columns: np.ndarray, weights: np.ndarray, sizes: np.ndarray, child: int, price: float,
    groups: np.ndarray, masks: np.ndarray, scores: np.ndarray,
) -> int:  # fmt: skip
    """List the sets that beat all their subsets, as bit masks. Returns how many, or -1.

    Masks are visited in rising order, so subsets come first. No log-likelihood is positive, so a
    set whose penalty alone loses to a subset is skipped, together with all that extend it.
    """
    count, rows = columns.shape
    total, widest = 0.0, 1
    for row in range(rows):
        total += weights[row]
    for size in sizes:
        widest = max(widest, size)
    counts, ids = np.zeros((rows, sizes[child])), np.zeros((rows, widest), np.int64).ravel()
    path = np.zeros((count + 1, 1), np.int64).ravel()  # the parents so far, falling
    cost = price * (sizes[child] - 1)
    masks[0] = 0
    scores[0] = total * _log_likelihood(groups[0], columns[child], weights, counts[:1]) - cost
    kept, depth, mask, visits, parent = 1, 0, 0, 0, 0
    path[0] = count
    while depth or parent < count:
        if parent == path[depth]:  # no lower column is left: step back
            depth, mask, cost = depth - 1, mask ^ 1 << parent, cost / sizes[parent]
            parent += 1
            continue
        larger, bound = mask | 1 << parent, -np.inf
        for k in range(kept):
            if not masks[k] & ~larger:
                bound = max(bound, scores[k])
        visits += kept
        if parent == child or sizes[parent] == 1 or -cost * sizes[parent] <= bound:
            parent += 1
            continue
        found = _refine(groups[depth], columns[parent], sizes[parent], ids, groups[depth + 1])
        depth, mask, cost, visits = depth + 1, larger, cost * sizes[parent], visits + rows
        path[depth], parent = parent, 0
        score = _log_likelihood(groups[depth], columns[child], weights, counts[:found])
        score = total * score - cost
        if visits > _VISITS or kept == len(masks):
            return -1
        if score > bound:
            masks[kept], scores[kept] = mask, score
            kept += 1
    return kept


@jit
def _best_orders(masks: np.ndarray, scores: np.ndarray, best: np.ndarray, last: np.ndarray) -> None:
    """For each subset of columns, the best score of a network on it, and a childless column."""
    best[0] = 0.0
    for subset in range(1, len(best)):
        top, choice = -np.inf, 0
        for child in range(len(masks)):
            rest = subset ^ 1 << child
            if rest < subset and best[rest] + scores[child, 0] > top:
                k = 0
                while masks[child, k] & ~rest:
                    k += 1
                if best[rest] + scores[child, k] > top:
                    top, choice = best[rest] + scores[child, k], child
        best[subset], last[subset] = top, choice
