"""Exact marginals and conditionals, in time linear in the number of columns."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tnexp.contraction import messages
from tnexp.contraction.patterns import by_site
from tnexp.contraction.threads import spread
from tnexp.data.rows import MISSING
from tnexp.limits import require_memory
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork, blocks
from tnexp.models.topology import ROOT

# The posteriors of a batch of rows hold about this many numbers.
_BATCH = 2**19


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


def posteriors(
    mixture: Mixture, codes: np.ndarray, wanted: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
    """Each `wanted` cell's distribution given the rest of its row; zeros if that is impossible.

    By default, the gaps are wanted. Yields (rows, column, probabilities), the last as (row, label).
    """
    wanted = codes == MISSING if wanted is None else wanted
    members, columns = mixture.members, np.flatnonzero(wanted.any(axis=0))
    widths = np.zeros(codes.shape[1], int)
    widths[columns] = np.take(mixture.sizes, columns) + 1
    ends, factors = widths.cumsum(), mixture.log_factors
    starts = [np.take(ends - widths, m.topology.columns, mode="clip") for m in members]

    def add_up(batch: list[np.ndarray]) -> list[tuple[np.ndarray, int, np.ndarray]]:
        rows, done, found = np.concatenate(batch), 0, []
        tables = np.zeros((len(rows), ends[-1]))
        tables[:, ends[columns] - 1] = -np.inf
        for block in batch:
            cells, asked = (np.asfortranarray(each[block]) for each in (codes, wanted))
            own, done = tables[done : done + len(block)], done + len(block)
            for member, factor, places in zip(members, factors, starts, strict=True):
                sites = member.symbols(cells), by_site(asked, member.topology.columns)
                messages.add_odds(member.wiring, *sites, factor, places, own)
        for k in columns.tolist():
            table = tables[(some := wanted[rows, k]), ends[k] - widths[k] : ends[k] - 1]
            totals = np.einsum("nx->n", table)
            found.append((rows[some], k, table / np.where(totals > 0, totals, 1)[:, None]))
        return found

    pieces = blocks(np.flatnonzero(wanted.any(axis=1)), members)
    # A batch has enough rows to be worth Python's time for each column, and each core gets some.
    step = max(1, min(_BATCH // (ends[-1] * len(pieces[0])), len(pieces) // 8)) if pieces else 1
    batches = [pieces[start : start + step] for start in range(0, len(pieces), step)]
    for first in range(0, len(batches), 8):
        for found in spread(add_up, batches[first : first + 8]):
            yield from found


def class_posteriors(network: TensorNetwork, codes: np.ndarray) -> np.ndarray:
    """(row, state): P(the root's state | row) in a non-negative network; 0 if impossible."""
    pieces = blocks(np.arange(len(codes)), [network])
    found = spread(lambda rows: network.upward(codes[rows]).below[ROOT].terms[:, 0], pieces)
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
