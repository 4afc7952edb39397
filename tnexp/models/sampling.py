"""Exact, independent samples, drawn from the root down with the help of the upward messages."""

from collections.abc import Callable

import numpy as np

from tnexp.contraction import messages
from tnexp.contraction.jit import jit
from tnexp.contraction.terms import narrow
from tnexp.contraction.threads import spread
from tnexp.data.rows import MISSING
from tnexp.limits import require_memory
from tnexp.models.families import Family
from tnexp.models.gauge import balanced, right_canonical
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork, blocks
from tnexp.models.topology import CHAIN, ROOT

# A chunk of rows has its own random generator, and at most this many branches at a site.
_BRANCHES = 2**17
# Fills (site, row) with symbols.
Draw = Callable[[np.ndarray, np.random.Generator], None]


def sample(mixture: Mixture, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` rows of codes."""
    columns = len(mixture.sizes)
    require_memory(count * (5 * columns + 32), f"drawing {count:,} rows", "draw fewer at a time")
    if len(mixture.members) == 1:
        return _sample(mixture.members[0], count, rng).T
    counts = rng.multinomial(count, np.divide(mixture.weights, sum(mixture.weights)))
    codes, turns = np.empty((columns, count), np.int16), rng.permutation(count)
    for member, rows in zip(mixture.members, np.split(turns, counts.cumsum()), strict=False):
        codes[:, np.sort(rows)] = _sample(member, len(rows), rng) if len(rows) else 0
    return codes.T


def completed(
    mixture: Mixture, codes: np.ndarray, rng: np.random.Generator, copies: np.ndarray | int = 1
) -> np.ndarray:
    """So many copies of each row, with all its gaps drawn together, given its known cells.

    An impossible row keeps its gaps.
    """
    gaps, copies = (codes == MISSING).any(axis=1), np.broadcast_to(copies, len(codes))
    shares = mixture.shares(codes[gaps]).cumsum(axis=0).repeat(copies[gaps], axis=1)
    rows = np.flatnonzero(gaps.repeat(copies))
    filled = codes.astype(np.int16).repeat(copies, axis=0)
    picks = (shares <= rng.random(len(rows)) * shares[-1]).sum(axis=0)
    jobs = [
        (member, block)
        for k, member in enumerate(mixture.members)
        for block in blocks(rows[picks == k], [member])
    ]

    def draw(job: tuple[tuple[TensorNetwork, np.ndarray], np.random.Generator]) -> None:
        (member, block), rng = job
        messages.draw_gaps(member.wiring, symbols := member.symbols(filled[block]), rng)
        filled[block] = symbols[list(member.topology.sites)].T

    spread(draw, list(zip(jobs, rng.spawn(len(jobs)), strict=True)))
    return filled


def _sample(network: TensorNetwork, count: int, rng: np.random.Generator) -> np.ndarray:
    """Codes as (column, row)."""
    sites, simple = network.layout.shapes, network.family.nonnegative
    if network.family.squared:  # in a chain, `probed` then adds nothing
        cores, above = network.cores, network.topology.above
        chain = network.topology.shape == CHAIN
        network = network.with_cores(right_canonical(cores) if chain else balanced(cores, above)[0])
    found = network.upward(np.full((1, network.topology.width), MISSING))
    draw = (_by_states if simple else _by_vectors)(network, found)
    step = 8192 if simple else max(64, _BRANCHES // max(core[0].size for core in network.cores))
    codes, starts = np.empty((len(sites), count), np.int16), range(0, count, step)
    pieces = list(zip(starts, rng.spawn(len(starts)), strict=True))
    spread(lambda piece: draw(codes[:, piece[0] : piece[0] + step], piece[1]), pieces)
    return codes[list(network.topology.sites)]


def _by_states(network: TensorNetwork, found: messages.Upward) -> Draw:
    """In a non-negative network each bond is a hidden state, drawn with its site's symbol."""
    weighted = (core * found.below[site].terms[0, 0] for site, core in enumerate(network.cores))
    tables = [core.reshape(len(core), -1).cumsum(axis=1) for core in weighted]

    def draw(out: np.ndarray, rng: np.random.Generator) -> None:
        chance, states = rng.random(out.shape), {ROOT: np.zeros(out.shape[1], np.int64)}
        _look_up(found.below[ROOT].terms[0].cumsum(axis=1), rng.random(out[0].shape), states[ROOT])
        for site, parent in enumerate(network.topology.above):
            picks = states[parent].copy() if len(found.later[site].logs) else states.pop(parent)
            _look_up(tables[site], chance[site], picks)
            out[site], states[site] = np.divmod(picks, network.cores[site].shape[3])

    return draw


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


def probed(family: Family, vectors: np.ndarray, message: np.ndarray) -> np.ndarray:
    """Each vector, followed by its products with the message's terms if they change its weight."""
    metric = message.conj().T @ message
    if family.squared and np.abs(metric - metric[0, 0] * np.eye(len(metric))).max() < 1e-12:
        return vectors
    return np.concatenate([vectors, vectors @ message.T], axis=-1)


def _by_vectors(network: TensorNetwork, found: messages.Upward) -> Draw:
    """Carry an amplitude for each row. An LPS draws its purification index too, and forgets it.

    A branch is drawn beside one term of its later siblings' message, and they then see its draws.
    """
    family, above = network.family, network.topology.above
    cores = [core.reshape(len(core), -1, 1, core.shape[3]) for core in network.cores]
    tested = [probed(family, core, found.below[k].terms[0]) for k, core in enumerate(cores)]
    unpurified = network.with_cores(cores).wiring

    def draw(out: np.ndarray, rng: np.random.Generator) -> None:
        chance, picks, rows = rng.random(out.shape), np.empty_like(out, order="C"), out.shape[1]
        seen, previous = {ROOT: np.ones((rows, network.bonds[0]), family.dtype)}, dict[int, int]()
        for site, (core, parent) in enumerate(zip(cores, above, strict=True)):
            if parent in previous:
                drawn = messages.up(unpurified, picks, previous[parent], site)
                seen[parent] = seen[parent] * drawn.sent[0].terms[:, 0]
                seen[parent] /= np.abs(seen[parent]).max(axis=1, keepdims=True)
            vectors = seen.pop(parent)
            if len((later := found.later[site]).logs):
                seen[parent], previous[parent] = vectors, site
                terms = vectors[:, None] * narrow(later, later.terms).terms
                terms = probed(family, terms, found.sent[site].terms[0])
                vectors = picked(family, terms, len(core), rng.random(out[0].shape), picks[site])
            branches = np.tensordot(vectors, tested[site][:, :, 0], 1)
            seen[site] = picked(family, branches, core.shape[3], chance[site], picks[site])
            out[site] = picks[site] // network.cores[site].shape[2]

    return draw


def picked(
    family: Family, branches: np.ndarray, bond: int, chance: np.ndarray, picks: np.ndarray
) -> np.ndarray:
    """The vector of one of each row's `probed` branches, whose number goes to `picks`."""
    vectors = np.empty((len(branches), bond), family.dtype)
    _branch(branches.view(float), family.squared, chance, picks, vectors.view(float))
    return vectors


@jit
def _branch(
    branches: np.ndarray, squared: bool, chance: np.ndarray, picks: np.ndarray, vectors: np.ndarray
) -> None:
    """Pick one of each row's `probed` branches by its probability, and rescale it to 1."""
    (count, options, entries), bond = branches.shape, vectors.shape[1]
    odds = np.empty(options)
    for n in range(count):
        total = 0.0
        for option in range(options):
            weight = 0.0 if squared else max(0.0, branches[n, option, -1])
            for k in range(bond % entries, entries if squared else 0):
                weight += branches[n, option, np.uint64(k)] ** 2
            odds[option] = total = total + weight
        pick = 0
        for option in range(options - 1):
            pick += odds[option] <= chance[n] * total
        weight = odds[pick] - (odds[pick - 1] if pick else 0.0)
        scale = 1 / (np.sqrt(weight) if squared else weight)
        for k in range(bond):
            vectors[n, k] = scale * branches[n, pick, k]
        picks[n] = pick
