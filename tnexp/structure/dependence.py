"""How strongly columns depend on each other, and the tree that follows from that."""

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import xlogy

from tnexp.data.rows import Rows
from tnexp.limits import require_memory
from tnexp.models.bayesnet import Graph

_CHUNK = 2**22


def pair_counts(rows: Rows) -> np.ndarray:
    """Weighted counts of every pair of labels, with all the columns' labels laid end to end."""
    labels = sum(rows.sizes)
    require_memory(32 * labels**2, f"comparing {labels:,} labels in pairs", "use fewer columns")
    starts, counts = np.cumsum([0, *rows.sizes[:-1]]), np.zeros((labels, labels))
    step = max(256, _CHUNK // labels)
    for first in range(0, len(rows), step):
        codes = rows.codes[first : first + step]
        marks = np.zeros((len(codes), labels + 1))
        root = np.sqrt(rows.weights[first : first + step, None])
        np.put_along_axis(marks, np.where(codes < 0, labels, codes + starts), root, axis=1)
        counts += (marks.T @ marks)[:labels, :labels]
    return counts


def mutual_information(counts: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    """Nats between each two columns, from `pair_counts`, on the rows where both are known."""
    starts = np.cumsum([0, *sizes[:-1]])
    margins = np.add.reduceat(counts, starts, axis=1)  # (label, other column)
    totals = np.add.reduceat(margins, starts)
    joint = np.add.reduceat(np.add.reduceat(xlogy(counts, counts), starts, axis=1), starts)
    single = np.add.reduceat(xlogy(margins, margins), starts)
    summed = joint - single - single.T + xlogy(totals, totals)
    information = summed / np.where(totals > 0, totals, 1)
    np.fill_diagonal(information, 0)
    return np.asarray(np.maximum(information, 0))


def dependence(rows: Rows) -> np.ndarray:
    """Mutual information less its mean under independence, which grows with the labels."""
    free = np.array(rows.sizes) - 1
    chance = np.outer(free, free) / (2 * max(rows.total, len(rows)))
    return np.asarray(mutual_information(pair_counts(rows), rows.sizes) - chance)


def chow_liu(rows: Rows) -> Graph:
    """The tree with the greatest total mutual information, rooted at the first column."""
    information = mutual_information(pair_counts(rows), rows.sizes)
    tree = minimum_spanning_tree(np.triu(-1 - information, 1))
    _, above = breadth_first_order(tree, 0, directed=False)
    return [(int(parent),) if parent >= 0 else () for parent in above]
