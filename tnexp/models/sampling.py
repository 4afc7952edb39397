"""Exact, independent samples, drawn site by site from a chain in normal form."""

from collections.abc import Sequence

import numpy as np

from tnexp.contraction.jit import jit
from tnexp.contraction.threads import spread
from tnexp.data.rows import MISSING
from tnexp.limits import require_memory
from tnexp.models.chain import Chain
from tnexp.models.gauge import right_canonical, stochastic
from tnexp.models.queries import require_possible

# A chunk of rows has its own random generator, and at most this many branches at a site.
_BRANCHES = 2**17


def sample(chain: Chain, count: int, evidence: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`count` rows of codes, drawn given the known cells of `evidence`."""
    require_possible(chain, evidence)
    require_memory(
        count * (5 * len(evidence) + 16), f"drawing {count:,} rows", "draw fewer at a time"
    )
    # A known cell leaves its core one symbol, and the rest is an ordinary chain.
    cores = [c if x == MISSING else c[:, [x]] for c, x in zip(chain.cores, evidence, strict=True)]
    if chain.family.nonnegative:
        draw, cores = (
            _draw_states,
            [c.reshape(len(c), -1).cumsum(axis=1) for c in stochastic(cores)],
        )
        step = 8192
    else:
        draw, cores = _draw_vectors, (right_canonical if chain.family.squared else _summing)(cores)
        step = max(64, _BRANCHES // max(core[0].size for core in cores))
    codes = np.empty((len(evidence), count), np.int16)
    starts = range(0, count, step)

    def fill(piece: tuple[int, np.random.Generator]) -> None:
        out = codes[:, piece[0] : piece[0] + step]
        draw(chain, cores, piece[1].random(out.shape), out)

    spread(fill, list(zip(starts, rng.spawn(len(starts)), strict=True)))
    codes += np.maximum(evidence, 0)[:, None]
    return codes.T


def _draw_states(
    chain: Chain, cores: Sequence[np.ndarray], chance: np.ndarray, out: np.ndarray
) -> None:
    """A non-negative chain is a Markov chain: draw (symbol, next state) from cumulative tables."""
    states = np.zeros(out.shape[1], np.int64)
    for site, (table, bond) in enumerate(zip(cores, chain.bonds[1:], strict=True)):
        _look_up(table, chance[site], states)
        out[site], states = np.divmod(states, bond)


@jit
def _look_up(table: np.ndarray, chance: np.ndarray, states: np.ndarray) -> None:
    """Replace each state by the first entry of its row of `table` that passes its chance."""
    for n in range(len(states)):
        row = table[states[n]]
        level, low, high = chance[n] * row[-1], 0, len(row) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if row[middle] > level else (middle + 1, high)
        states[n] = low


def _summing(cores: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Real cores, each with one more entry on its right: the sum over all the sites beyond."""
    result, ahead = [], np.ones(1)
    for core in reversed(cores):
        totals = core @ ahead
        wide = np.concatenate([core, totals[..., None]], axis=3)
        result.append(np.concatenate([wide, np.zeros_like(wide[:1])]))
        ahead = totals.sum(axis=(1, 2))
        ahead /= np.abs(ahead).max()
    return [result[-1][:1], *result[-2::-1]]


def _draw_vectors(
    chain: Chain, cores: Sequence[np.ndarray], chance: np.ndarray, out: np.ndarray
) -> None:
    """Carry a vector for each row. An LPS draws its purification index too, and forgets it."""
    vectors = np.ones((out.shape[1], 1), cores[0].dtype)
    picks = np.empty(len(vectors), np.int64)
    for site, core in enumerate(cores):
        left, size, slices, right = core.shape
        branches = (
            (vectors @ core.reshape(left, -1)).view(float).reshape(len(vectors), size * slices, -1)
        )
        vectors = np.empty((len(vectors), right), core.dtype)
        _branch(branches, chain.family.squared, chance[site], picks, vectors.view(float))
        out[site] = picks // slices


@jit
def _branch(
    branches: np.ndarray, squared: bool, chance: np.ndarray, picks: np.ndarray, vectors: np.ndarray
) -> None:
    """Pick one of each row's branches in proportion to its probability, and rescale it to 1."""
    count, options, entries = branches.shape
    odds = np.empty(options)
    for n in range(count):
        total = 0.0
        for option in range(options):
            weight = 0.0 if squared else max(0.0, branches[n, option, -1])
            for k in range(entries if squared else 0):
                weight += branches[n, option, k] ** 2
            odds[option] = total = total + weight
        pick = 0
        for option in range(options - 1):
            pick += odds[option] <= chance[n] * total
        weight = odds[pick] - (odds[pick - 1] if pick else 0.0)
        scale = 1 / (np.sqrt(weight) if squared else weight)
        for k in range(entries):
            vectors[n, k] = scale * branches[n, pick, k]
        picks[n] = pick
