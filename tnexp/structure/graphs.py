"""Choosing a Bayesian network's graph by BIC: exactly where that is affordable, else greedily."""

import math
from functools import cache

import numpy as np
from scipy.special import xlogy

from tnexp.data.rows import Rows
from tnexp.models.bayesnet import Graph
from tnexp.structure.dependence import dependence
from tnexp.structure.exact_graph import exact_graph, penalty

# The heuristic takes a column's parents from among this many of its most dependent columns.
_CANDIDATES = 12


def best_graph(rows: Rows) -> tuple[Graph, str]:
    """The graph, and how it was found."""
    graph = exact_graph(rows)
    how = "exact" if graph is not None else "heuristic (hill climbing)"
    if rows.has_gaps:
        how += ", on available cases"
    return hill_climb(rows) if graph is None else graph, how


def hill_climb(rows: Rows) -> Graph:
    """Add, remove or reverse the edge that gains most, until none gains."""
    rows, count = rows.distinct(), len(rows.sizes)
    near = np.argsort(-dependence(rows), axis=1, kind="stable")[:, : _CANDIDATES + 1].tolist()
    parents: list[frozenset[int]] = [frozenset()] * count
    price, total = penalty(rows), rows.total

    @cache
    def score(child: int, family: frozenset[int]) -> float:
        cost = price * (rows.sizes[child] - 1) * math.prod(rows.sizes[k] for k in family)
        if family and cost >= -score(child, frozenset()):
            return -math.inf
        counts = rows.counts([*family, child])
        groups = counts.sum(axis=-1)
        fit = xlogy(counts, counts).sum() - xlogy(groups, groups).sum()
        return float(total * fit / counts.sum() - cost) if counts.any() else -math.inf

    @cache
    def gains(child: int, family: frozenset[int]) -> dict[int, float]:
        """What adding or removing each possible parent would gain."""
        others = sorted({*near[child], *family} - {child}) if rows.sizes[child] > 1 else []
        return {k: score(child, family ^ {k}) - score(child, family) for k in others}

    def reaches(starts: frozenset[int], ancestor: int) -> bool:
        seen, level = set(), set(starts)
        while level and ancestor not in level:
            seen |= level
            level = {k for column in level for k in parents[column]} - seen
        return bool(level)

    while True:
        moves = []
        for child, family in enumerate(parents):
            for other, gain in gains(child, family).items():
                moves.append((gain, child, other, False))
                if other in family and child in (back := gains(other, parents[other])):
                    moves.append((gain + back[child], child, other, True))
        for _, child, other, reverse in sorted((m for m in moves if m[0] > 1e-9), reverse=True):
            if reverse and not reaches(parents[child] - {other}, other):
                parents[other] |= {child}
            elif reverse or (other not in parents[child] and reaches(parents[other], child)):
                continue
            parents[child] ^= {other}
            break
        else:
            return [tuple(sorted(family)) for family in parents]
