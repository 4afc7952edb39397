"""Exact marginals and conditionals, in time linear in the number of columns."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tnexp.contraction.threads import spread
from tnexp.data.rows import MISSING
from tnexp.limits import require_memory
from tnexp.models import messages
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import ROOT


def marginal(mixture: Mixture, columns: Sequence[int]) -> np.ndarray:
    """The probability of each combination of the columns' labels, with one axis for each."""
    sizes = mixture.sizes
    count = math.prod(shape := [sizes[column] for column in columns])
    needed = count * (2 * len(sizes) + 16 * len(columns) + 40)
    require_memory(needed, f"a table of {count:,} combinations", "ask for fewer columns")
    codes = np.full((count, len(sizes)), MISSING, np.int16)
    codes[:, columns] = np.indices(shape, np.int16).reshape(len(columns), count).T
    # A label that cannot occur, as most cannot in a column that is given, needs no contraction.
    live = np.ones(count, bool)
    for column in columns:
        cores = (member.cores[member.topology.sites[column]] for member in mixture.members)
        live &= np.any([core.any(axis=(0, 2, 3)) for core in cores], axis=0)[codes[:, column]]
    table = np.zeros(count)
    table[live] = np.exp(mixture.log_prob(codes[live]))
    return table.reshape(shape)


def _mixed_posteriors(mixture: Mixture, codes: np.ndarray) -> list[np.ndarray]:
    """The members' posteriors, each weighted by its share of the row's probability so far."""
    gaps = [np.flatnonzero(cells == MISSING) for cells in codes.T]
    total = np.full(len(codes), -np.inf)
    mixed = [np.zeros((len(rows), size)) for rows, size in zip(gaps, mixture.sizes, strict=True)]
    for member, log_factor in zip(mixture.members, mixture.log_factors, strict=True):
        logs, tables = messages.posteriors(member, codes)
        total = np.logaddexp(total, logs + log_factor)
        share = np.exp(logs + log_factor - np.where(total > -np.inf, total, 0))
        for rows, so_far, table in zip(gaps, mixed, tables, strict=True):
            so_far += share[rows, None] * (table - so_far)
    return mixed


def posteriors(mixture: Mixture, codes: np.ndarray) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
    """Every missing cell's distribution given the rest of its row; zeros if that is impossible.

    Yields (rows, column, probabilities), the last with axes (row, label).
    """
    open_rows = np.flatnonzero((codes == MISSING).any(axis=1))
    step = min(map(messages.chunk_rows, mixture.members))
    chunks = [open_rows[start : start + step] for start in range(0, len(open_rows), step)]
    for first in range(0, len(chunks), 8):
        batch = chunks[first : first + 8]
        found = spread(lambda rows: _mixed_posteriors(mixture, codes[rows]), batch)
        for rows, tables in zip(batch, found, strict=True):
            for column, table in enumerate(tables):
                yield rows[codes[rows, column] == MISSING], column, table


def class_posteriors(network: TensorNetwork, codes: np.ndarray) -> np.ndarray:
    """(row, state): P(the root's state | row) in a non-negative network; 0 if impossible."""
    step = messages.chunk_rows(network)
    chunks = [codes[start : start + step] for start in range(0, len(codes), step)]
    found = spread(lambda some: messages.at_root(network, some)[0].below[ROOT][:, 0], chunks)
    odds = np.vstack([np.empty((0, network.bonds[0])), *found])
    return np.asarray(odds / odds.sum(axis=1, keepdims=True).clip(1e-300))


def pairs_are_quick(mixture: Mixture) -> bool:
    """Whether `pair_probabilities` takes no more than a few seconds."""
    each = (
        m.n_params * (30 * m.rank if m.family.squared else 1) + 100 * len(m.cores)
        for m in mixture.members
    )
    return (sum(mixture.sizes) + 1000) * sum(each) < 1e10


def pair_probabilities(mixture: Mixture) -> np.ndarray:
    """P(two labels) for every pair of labels in different columns, with all labels end to end."""
    sizes, starts = mixture.sizes, np.cumsum([0, *mixture.sizes])
    require_memory(32 * int(starts[-1]) ** 2, "comparing all labels in pairs", "use fewer columns")
    codes = np.full((starts[-1], len(sizes)), MISSING, np.int16)
    for column, size in enumerate(sizes):
        codes[starts[column] : starts[column + 1], column] = np.arange(size)
    singles, pairs = np.exp(mixture.log_prob(codes)), np.zeros((starts[-1], starts[-1]))
    for rows, column, table in posteriors(mixture, codes):
        pairs[rows, starts[column] : starts[column + 1]] = singles[rows, None] * table
    return pairs
