"""How strongly columns depend on each other, and the tree that follows from that."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from tnexp.contraction.jit import jit
from tnexp.data.rows import MISSING, Rows
from tnexp.limits import require_memory
from tnexp.models.bayesnet import Graph

_CHUNK = 2**22
# Labels are grouped until there are about this many in all.
_LABELS = 20_000
Sizes = Sequence[int] | np.ndarray


def marks_of(rows: Rows, dtype: type = float) -> np.ndarray:
    """(row, label): the root of the row's weight at its labels, all the columns' end to end."""
    labels, starts = sum(rows.sizes), np.cumsum([0, *rows.sizes[:-1]], dtype=np.int32)
    marks: np.ndarray = np.zeros((len(rows), labels + 1), dtype)
    roots = np.sqrt(rows.weights[:, None])
    np.put_along_axis(marks, np.where(rows.codes < 0, labels, rows.codes + starts), roots, axis=1)
    return marks[:, :labels]


def pair_counts(rows: Rows) -> np.ndarray:
    """Weighted counts of every pair of labels."""
    labels = sum(rows.sizes)
    require_memory(32 * labels**2, f"comparing {labels:,} labels in pairs", "use fewer columns")
    counts, step = np.zeros((labels, labels)), max(256, _CHUNK // labels)
    for first in range(0, len(rows), step):
        marks = marks_of(rows.take(slice(first, first + step)))
        counts += marks.T @ marks
    return counts


def evidence(counts: np.ndarray, down: Sizes, across: Sizes) -> tuple[np.ndarray, np.ndarray]:
    """For each two columns, on the rows that have both: weight × mutual information, and weight.

    `counts` are those of their labels, and `down` and `across` the columns' sizes along its axes.
    """
    summed, totals = np.zeros((2, len(down), len(across)))
    starts = np.cumsum([0, *down]), np.cumsum([0, *across])
    _sum_up(
        np.ascontiguousarray(counts, float),
        *starts,
        summed,
        totals,
        np.empty((2, max(*down, *across))),
    )
    return summed, totals


@jit
def _sum_up(
    counts: np.ndarray, tops: np.ndarray, lefts: np.ndarray, summed: np.ndarray,
    totals: np.ndarray, margins: np.ndarray,
) -> None:  # fmt: skip
    for i in range(len(tops) - 1):
        for j in range(len(lefts) - 1):
            table = counts[tops[i] : tops[i + 1], lefts[j] : lefts[j + 1]]
            total = found = 0.0
            for b in range(table.shape[1]):
                margins[1, b] = 0.0
            for a in range(len(table)):
                margins[0, a] = 0.0
                for b in range(table.shape[1]):
                    margins[0, a] += table[a, b]
                    margins[1, b] += table[a, b]
                total += margins[0, a]
            for a in range(len(table)):
                for b in range(table.shape[1]):
                    if table[a, b] > 1e-100 * total:
                        ratio = table[a, b] / margins[0, a] * total / margins[1, b]
                        found += table[a, b] * math.log(ratio)
            summed[i, j], totals[i, j] = max(found, 0.0), total


def chance(down: Sizes, across: Sizes) -> np.ndarray:
    """The mean `evidence` between independent columns, which grows with their labels."""
    return np.outer(np.subtract(down, 1), np.subtract(across, 1)) / 2


def mutual_information(counts: np.ndarray, sizes: Sizes) -> np.ndarray:
    """Nats between each two columns, from `pair_counts`, on the rows where both are known."""
    summed, totals = evidence(counts, sizes, sizes)
    np.fill_diagonal(summed, 0)
    return np.asarray(summed / np.where(totals > 0, totals, 1))


def dependence(rows: Rows) -> np.ndarray:
    """Mutual information less its mean under independence."""
    expected = chance(rows.sizes, rows.sizes) / max(rows.total, len(rows))
    return np.asarray(mutual_information(pair_counts(rows), rows.sizes) - expected)


def grouped(counts: np.ndarray, most: int, ordered: bool) -> np.ndarray:
    """One of at `most` groups for each label: with its neighbours, or if rare with the rest."""
    if len(counts) <= most:
        return np.arange(len(counts))
    if not ordered:
        return np.argsort(np.argsort(-counts, kind="stable")).clip(0, most - 1)
    places = (counts.cumsum() - counts / 2) * most / (counts.sum() or 1)
    return np.unique(places.astype(int).clip(0, most - 1), return_inverse=True)[1]


def _most_groups(rows: Rows) -> int:
    return max(2, min(round((rows.total / 8) ** 0.5), _LABELS // len(rows.sizes), 24))


def grouped_labels(rows: Rows) -> int:
    """How many `label_groups` there are in all, at most."""
    return int(np.minimum(rows.sizes, _most_groups(rows)).sum())


def label_groups(rows: Rows) -> list[np.ndarray]:
    """For each column, its labels in so few groups that the rows can show a dependence."""
    most = _most_groups(rows)
    return [
        grouped(rows.counts([k]), most, k in rows.ordered) if size > most else np.arange(size)
        for k, size in enumerate(rows.sizes)
    ]


def coarse(rows: Rows, groups: Sequence[np.ndarray]) -> Rows:
    """The rows with their labels in `groups`."""
    codes, sizes = rows.codes.copy(), tuple(int(places.max()) + 1 for places in groups)
    for column in np.flatnonzero(np.less(sizes, rows.sizes)).tolist():
        codes[:, column] = np.append(groups[column], MISSING)[codes[:, column]]
    return Rows(codes, rows.weights, sizes)


def chow_liu(rows: Rows) -> Graph:
    """The tree with the greatest total mutual information, rooted at the first column."""
    information = mutual_information(pair_counts(rows), rows.sizes)
    tree = minimum_spanning_tree(np.triu(-1 - information, 1))
    _, above = breadth_first_order(tree, 0, directed=False)
    return [(int(parent),) if parent >= 0 else () for parent in above]
