"""Exact marginals and conditionals, in time linear in the number of sites."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tnexp.contraction.threads import spread
from tnexp.data.rows import MISSING
from tnexp.errors import InputError
from tnexp.limits import require_memory
from tnexp.models.chain import Chain
from tnexp.models.gauge import right_canonical, stochastic

# Rows are taken in chunks whose environments hold about this many numbers.
_CHUNK = 2**23
_NEGLIGIBLE = 1e-15


def is_possible(chain: Chain, evidence: np.ndarray) -> bool:
    """Whether each known cell of a partial row is possible, given those before it.

    An optimiser only approaches probability 0, and what would follow from its leftovers is
    arbitrary. So a probability that rounding cannot tell from 0 beside 1 counts as 0.
    """
    family, known = chain.family, np.flatnonzero(evidence != MISSING)
    if not len(known) or not (family.squared or family.nonnegative):
        return bool(chain.log_value(evidence[None])[0] > -math.inf)
    cores = right_canonical(chain.cores) if family.squared else stochastic(chain.cores)
    state = np.ones((1, 1, 1) if family.squared else (1, 1))
    for core, symbol in zip(cores[: known[-1] + 1], evidence, strict=False):
        state = _apply(_slices(core, symbol), state)
        if not (chance := state[0].trace().real if family.squared else state.sum()) > _NEGLIGIBLE:
            return False
        state = state / chance
    return True


def require_possible(chain: Chain, evidence: np.ndarray) -> None:
    if not is_possible(chain, evidence):
        raise InputError("the model gives the condition probability 0, so nothing follows from it")


def marginal(chain: Chain, sites: Sequence[int], evidence: np.ndarray) -> np.ndarray:
    """P(symbols at `sites` | the known cells of `evidence`), with one axis for each site."""
    shape = [chain.sizes[site] for site in sites]
    count = math.prod(shape)
    needed = count * (2 * len(evidence) + 16 * len(sites) + 40)
    require_memory(needed, f"a table of {count:,} combinations", "ask for fewer columns")
    symbols = np.indices(shape, np.int16).reshape(len(sites), count).T
    codes = np.tile(evidence, (count, 1))
    codes[:, sites] = symbols
    agrees = ((evidence[sites] == MISSING) | (evidence[sites] == symbols)).all(axis=1)
    require_possible(chain, evidence)
    total = chain.log_value(evidence[None])[0]
    return (np.exp(np.where(agrees, chain.log_value(codes) - total, -np.inf))).reshape(shape)


def _step(core: np.ndarray, symbols: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Carry each row's state across a core from left to right, and rescale it.

    States are (row, bond), or for a squared family (row, bond, bond).
    """
    out = np.zeros((len(states), *core.shape[3:] * (states.ndim - 1)), core.dtype)
    for symbol in np.unique(symbols):
        rows = symbols == symbol
        out[rows] = _apply(_slices(core, symbol), states[rows])
    size = np.abs(out).max(axis=tuple(range(1, out.ndim)), keepdims=True)
    return out / np.where(size > 0, size, 1)


def _slices(core: np.ndarray, symbol: int) -> np.ndarray:
    """The matrices that a cell sums over, as (left, slice, right)."""
    return core.reshape(len(core), -1, core.shape[3]) if symbol == MISSING else core[:, symbol]


def _apply(slices: np.ndarray, states: np.ndarray) -> np.ndarray:
    if states.ndim == 2:
        return states @ slices.sum(axis=1)
    half = np.tensordot(states, slices.conj(), 1)  # (row, left, slice, right)
    return np.tensordot(half, slices, ((1, 2), (0, 1))).transpose(0, 2, 1)


def _posteriors(chain: Chain, codes: np.ndarray) -> list[np.ndarray]:
    edge = np.ones((len(codes), 1, 1) if chain.family.squared else (len(codes), 1))
    rights = [edge]
    for site in range(len(chain.cores) - 1, 0, -1):
        rights.append(_step(chain.cores[site].transpose(3, 1, 2, 0), codes[:, site], rights[-1]))
    left, tables = edge, []
    for site, core in enumerate(chain.cores):
        gaps, right = codes[:, site] == MISSING, rights.pop()
        before, after, axes = left[gaps], right[gaps], tuple(range(1, edge.ndim))
        values = [(_apply(core[:, x], before) * after).sum(axes).real for x in range(core.shape[1])]
        table = np.column_stack(values).clip(0)
        with np.errstate(invalid="ignore"):
            tables.append(table / table.sum(axis=1, keepdims=True))
        left = _step(core, codes[:, site], left)
    return tables


def posteriors(chain: Chain, codes: np.ndarray) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
    """The distribution of every missing cell given the rest of its row; NaN if that is impossible.

    Yields (rows, site, probabilities), the last with axes (row, symbol).
    """
    open_rows = np.flatnonzero((codes == MISSING).any(axis=1))
    squared = chain.family.squared
    per_row = sum(bond ** (1 + squared) for bond in chain.bonds) + sum(chain.sizes)
    per_row += squared * chain.rank**2 * max(chain.sizes) * chain.purification
    step = int(np.clip(_CHUNK // per_row, 1, 4096))
    chunks = [open_rows[start : start + step] for start in range(0, len(open_rows), step)]
    for first in range(0, len(chunks), 8):
        batch = chunks[first : first + 8]
        for rows, tables in zip(
            batch, spread(lambda r: _posteriors(chain, codes[r]), batch), strict=True
        ):
            for site, table in enumerate(tables):
                yield rows[codes[rows, site] == MISSING], site, table


def pair_probabilities(chain: Chain) -> np.ndarray:
    """P(two labels) for every pair of labels in different columns, with all labels end to end."""
    sizes, starts = chain.sizes, np.cumsum([0, *chain.sizes])
    require_memory(32 * int(starts[-1]) ** 2, "comparing all labels in pairs", "use fewer columns")
    codes = np.full((starts[-1], len(sizes)), MISSING, np.int16)
    for site, size in enumerate(sizes):
        codes[starts[site] : starts[site + 1], site] = np.arange(size)
    singles, pairs = np.exp(chain.log_prob(codes)), np.zeros((starts[-1], starts[-1]))
    for rows, site, table in posteriors(chain, codes):
        # A label of probability 0 has no conditional distribution, and adds nothing.
        joint = np.where(singles[rows, None] > 0, singles[rows, None] * table, 0)
        pairs[rows, starts[site] : starts[site + 1]] = joint
    return pairs
