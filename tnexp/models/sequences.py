"""Exact answers from a shared chain, in time linear in the number of symbols."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from tnexp.contraction import messages
from tnexp.contraction.jit import jit
from tnexp.contraction.terms import Message, log_values
from tnexp.contraction.threads import spread
from tnexp.data.ragged import Sequences
from tnexp.data.rows import MISSING
from tnexp.limits import require_memory
from tnexp.models.mixture import Impossible
from tnexp.models.sampling import picked, probed
from tnexp.models.shared import SharedChain
from tnexp.models.transfer import mirrored, terms_of

# The messages of a block of sequences hold about this many numbers.
_BLOCK = 2**20
# Gaps are filled in stretches of this length, which keep a message for each position.
_STRETCH = 1024
# Codes, and the starts and lengths of some sequences among them.
Where = tuple[np.ndarray, np.ndarray, np.ndarray]


def _passed(chain: SharedChain, core: np.ndarray, message: Message, where: Where) -> Message:
    return messages.along(core, *where, message, chain.family.squared, not chain.family.nonnegative)


def _opening(boundary: np.ndarray, rows: int) -> Message:
    return Message(boundary[:, 0].repeat(rows, axis=0), np.zeros(rows), np.empty((0, 0)))


def _blocks(chain: SharedChain, data: Sequences) -> list[np.ndarray]:
    """The longest first. Gaps give a Born machine more terms, so their sequences are apart."""
    gaps, blocks = (data.counts(data.codes == MISSING) > 0) & chain.family.born, []
    order = np.argsort(-data.lengths, kind="stable")
    for wide in False, True:
        terms = chain.rank * chain.size if wide or chain.family.purified else 1
        rows = order[gaps[order] == wide]
        step = np.clip(min(_BLOCK // (terms * chain.rank), len(rows) // 2), 1, 2048)
        blocks += [rows[first : first + step] for first in range(0, len(rows), step)]
    return blocks


def _after(chain: SharedChain, data: Sequences, rows: np.ndarray) -> Message:
    """The message that leaves each of these sequences, of which the longest come first."""
    start, core, _ = chain.cores
    where = data.codes, data.starts[rows], data.lengths[rows]
    return _passed(chain, core, _opening(start, len(rows)), where)


def log_prob(chain: SharedChain, data: Sequences) -> np.ndarray:
    """Of each sequence given its length, in nats, with its gaps summed out."""
    logs, norms = np.empty(len(data)), chain.log_norms(data.lengths)

    def score(rows: np.ndarray) -> None:
        once = np.zeros(1, np.int16), np.zeros_like(rows), np.ones_like(rows)
        root = _passed(chain, chain.cores[2], _after(chain, data, rows), once)
        logs[rows] = log_values(root, chain.family.squared)

    spread(score, _blocks(chain, data))
    return logs - np.where(norms > -np.inf, norms, np.inf)


def _normalised(odds: np.ndarray) -> np.ndarray:
    totals = odds.sum(axis=1, keepdims=True)
    return np.asarray(odds / np.where(totals > 0, totals, 1))


def following(chain: SharedChain, data: Sequences, lengths: np.ndarray) -> np.ndarray:
    """(sequence, symbol): the next one, if each goes on to these `lengths`; zeros if it cannot."""
    left, family = lengths - data.lengths - 1, chain.family
    orbit, odds = chain.orbit(int(left.max(initial=0))), np.zeros((len(data), chain.size))
    for rows in _blocks(chain, data):
        terms, places = _after(chain, data, rows).terms, orbit.places(left[rows])
        for place in np.unique(places):
            closed = chain.cores[1] @ terms_of(orbit.environments[place], family.squared).T
            products = np.tensordot(terms[places == place], closed, 1)
            odds[rows[places == place]] = family.value(products).sum(axis=(1, 3, 4))
    return _normalised(odds)


def posteriors(chain: SharedChain, data: Sequences) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The places of gaps among the codes, and (gap, symbol) given the rest; zeros if impossible."""
    rows = np.flatnonzero(data.counts(data.codes == MISSING))
    rows = rows[np.argsort(data.lengths[rows], kind="stable")]
    for alike in np.split(rows, np.flatnonzero(np.diff(data.lengths[rows])) + 1)[: len(rows)]:
        length = int(data.lengths[alike[0]])
        each = length * (chain.size + chain.rank ** (1 + chain.family.squared))
        step = 1 if length > _STRETCH else max(1, _BLOCK // each)
        for firsts in np.split(data.starts[alike], range(step, len(alike), step)):
            for stretch, start, end in _stretches(chain, data.codes, firsts[0], length):
                yield _within(chain, data.codes, stretch[:, None] + firsts, start, end)


def _stretches(
    chain: SharedChain, codes: np.ndarray, first: int, length: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The positions of each stretch of a sequence, and all before and after it as boundaries."""
    (start, core, end), own = chain.cores, codes[first : first + length]
    stretches, back = np.split(np.arange(length), range(_STRETCH, length, _STRETCH)), mirrored(core)

    def beyond(boundary: np.ndarray, core: np.ndarray, positions: np.ndarray) -> np.ndarray:
        where = own[positions], np.zeros(1, int), np.array([len(positions)])
        return _passed(chain, core, _opening(boundary, 1), where).terms[None]

    ends = [mirrored(end)]
    for stretch in stretches[:0:-1]:
        ends.append(beyond(ends[-1], back, stretch[::-1]))
    for stretch in stretches:
        behind = mirrored(ends.pop())
        if MISSING in own[stretch] or len(stretches) == 1:
            yield stretch, start, behind
        start = beyond(start, core, stretch) if ends else start


def _within(
    chain: SharedChain, codes: np.ndarray, places: np.ndarray, start: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`posteriors` of the `places` (position, sequence), between two boundaries."""
    wiring, (length, rows) = chain.with_cores([start, chain.cores[1], end]).wiring, places.shape
    shapes, above = wiring.shapes.repeat([1, length, 1], axis=0), np.arange(-1, length + 1)
    symbols = np.pad(codes[places], [(1, 1), (0, 0)])
    tables, gaps = np.zeros((rows, length, chain.size + 1)), symbols == MISSING
    tables[..., -1] = -np.inf
    messages.add_odds(
        wiring._replace(shapes=shapes, above=above), symbols, gaps, 0.0, above * (chain.size + 1),
        tables.reshape(rows, -1),
    )  # fmt: skip
    return places.T[gaps[1:-1].T], _normalised(tables[gaps[1:-1].T][:, :-1])


def sample(
    chain: SharedChain, count: int, length: int, prefix: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(sequence, position): `length` symbols that follow a `prefix`, which has no gaps."""
    require_memory(16 * count * (length + 2), f"{count * length:,} symbols", "draw fewer at a time")
    orbit, family, core = chain.orbit(length), chain.family, chain.cores[1]
    terms = _after(chain, Sequences.of(prefix[None], chain.size), np.zeros(1, int)).terms
    if not family.value(
        terms @ terms_of(orbit.environments[orbit.places(np.array(length))], family.squared).T
    ).any():
        raise Impossible("the model gives this prefix, at this length, probability 0")
    places, out = orbit.places(np.arange(length + 1)).tolist(), np.empty((length, count), np.int16)

    def branches(vectors: np.ndarray, place: int) -> np.ndarray:
        return probed(family, vectors, terms_of(orbit.environments[place], family.squared))

    @lru_cache(maxsize=64)
    def steps(place: int) -> np.ndarray:
        return branches(core, place).reshape(chain.rank, -1)

    def draw(job: tuple[np.ndarray, np.random.Generator]) -> None:
        own, rng = job
        picks = np.empty(rows := own.shape[1], np.int16)
        first = branches(terms, places[-1]).repeat(rows, axis=0)
        vectors = picked(family, first, chain.rank, rng.random(picks.shape), picks)
        for position, place in enumerate(reversed(places[:-1])):
            options = (vectors @ steps(place)).reshape(rows, core.shape[1] * core.shape[2], -1)
            vectors = picked(family, options, chain.rank, rng.random(picks.shape), picks)
            own[position] = picks

    step = max(16, min(2048, _BLOCK // 16 // core[0].size))
    jobs = [out[:, first : first + step] for first in range(0, count, step)]
    spread(draw, list(zip(jobs, rng.spawn(len(jobs)), strict=True)))
    return out.T // core.shape[2]


def best_paths(chain: SharedChain, data: Sequences) -> np.ndarray:
    """In an HMM, each symbol's state on its sequence's most probable path; -1 if there is none."""
    start, core, end = (each[:, :, 0] for each in chain.cores)
    longest = int(data.lengths.max(initial=0))
    require_memory(2 * longest * chain.rank, f"a path of {longest:,} states", "split the sequence")
    # The start is the state before the first symbol, so it is summed over. A gap comes last.
    moves = np.concatenate([core, core.sum(axis=1, keepdims=True)], axis=1).transpose(1, 0, 2)
    paths, back = np.empty(len(data.codes), np.int16), np.empty((longest, chain.rank), np.int16)
    with np.errstate(divide="ignore"):
        logs = np.log(start.ravel() @ moves), np.log(moves, order="C"), np.log(end.ravel())
    _viterbi(*logs, data.codes, data.lengths, back, paths)
    return paths


@jit
def _viterbi(
    firsts: np.ndarray, moves: np.ndarray, end: np.ndarray, codes: np.ndarray, lengths: np.ndarray,
    back: np.ndarray, paths: np.ndarray,
) -> None:  # fmt: skip
    start, old = 0, np.empty(len(end))
    for length in lengths[lengths > 0]:
        new = firsts[codes[start]].copy()
        for t in range(1, length):
            move, old, new = moves[codes[start + t]], new, old
            new[:] = -np.inf
            for a in range(len(end)):
                for b in range(len(end)):
                    if old[a] + move[a, b] > new[b]:
                        new[b], back[t, b] = old[a] + move[a, b], a
        state, possible = (new + end).argmax(), (new + end).max() > -np.inf
        for t in range(length - 1, -1, -1):
            paths[start + t] = state if possible else -1
            state = back[t, state] if possible else 0
        start += length
