"""What one part of a network tells the rest: the basis of every posterior, condition and draw.

A row is *impossible* if nothing is left of its message at the root. Lists have an item for each
site and then one for the root, so that a parent of -1 finds it.
"""

import math
from typing import NamedTuple

import numpy as np

from tnexp.contraction.jit import helper, jit, plain, shared
from tnexp.contraction.pointers import at
from tnexp.contraction.products import dot
from tnexp.contraction.terms import (
    Message,
    carry,
    count_to,
    log_values,
    narrow,
    ones,
    product,
    times,
    value_of,
)

# Rows are taken in blocks whose messages hold about this many numbers, or this many times the
# entries of large cores, which each block loads anew.
_BLOCK, _PER_ENTRY, _LARGEST_BLOCK = 2**18, 4, 2**22
_NONE = np.empty((0, 0))


class Wiring(NamedTuple):
    """A network as compiled code takes it.

    shapes  a row for each site: the core's four axes, then its offset in `entries`
    signed  whether terms can cancel
    """

    entries: np.ndarray
    shapes: np.ndarray
    above: np.ndarray
    squared: bool
    signed: bool

    def block_rows(self) -> int:
        lefts, sizes, slices, _, _ = self.shapes.T
        widest = (sizes * slices).max() * lefts.max() ** 2 * self.squared
        per_row = (lefts ** (1 + self.squared)).sum() + widest
        wanted = max(128, max(_BLOCK, _PER_ENTRY * len(self.entries)) // per_row)
        return int(np.clip(min(wanted, _LARGEST_BLOCK // per_row), 1, 1024))


class Upward(NamedTuple):
    """The messages from the leaves.

    below  all that a site's children send it
    sent   what it sends to its parent
    later  what its later siblings send; one without rows if it has none
    """

    below: list[Message]
    sent: list[Message]
    later: list[Message]


@helper
def _core(net: Wiring, site: int) -> np.ndarray:
    left, size, slices, right, start = net.shapes[site]
    flat = net.entries[start : start + left * size * slices * right]
    return flat.reshape(left, size, slices, right)


@shared
def up(net: Wiring, symbols: np.ndarray, first: int, stop: int) -> Upward:
    """For `symbols` (site, row), on a whole branch or all sites. The lists start at the `first`."""
    rows, none = symbols.shape[1], ones(plain(0), plain(1), net.entries)
    count = stop - first + 1
    below, sent, later = [none] * count, [none] * count, [none] * count
    for site in range(stop - 1, first - 1, -1):
        own, parent = site - first, max(-1, net.above[site] - first)
        inside = (
            below[own] if len(below[own].logs) else ones(rows, net.shapes[site, 3], net.entries)
        )
        below[own], core = narrow(inside, inside.terms), _core(net, site).transpose(3, 1, 2, 0)
        message = carry(core, symbols[site], below[own], net.squared, net.signed)
        sent[own], later[own] = narrow(message, message.terms), below[parent]
        below[parent] = product(sent[own], later[own]) if len(later[own].logs) else sent[own]
    below[-1] = narrow(below[-1], below[-1].terms)
    return Upward(below, sent, later)


@jit
def along(
    core: np.ndarray, codes: np.ndarray, starts: np.ndarray, lengths: np.ndarray, message: Message,
    squared: bool, signed: bool,
) -> Message:  # fmt: skip
    """Carry each row's message across one core, again for each of its symbols among `codes`.

    The rows are in the order of falling `lengths`.
    """
    (rows, count, _), bond = message.terms.shape, core.shape[3]
    terms = np.zeros((rows, max(count, bond) if squared else 1, bond), core.dtype)
    logs = message.logs.copy()
    turned = core.transpose(0, 1, 2, 3)  # of the same type as on the way up
    for position in range(lengths[0] + 1):
        while rows and lengths[rows - 1] == position:
            rows, count = rows - 1, max(count, message.terms.shape[1])
            terms[rows, : message.terms.shape[1]] = message.terms[rows]
            logs[rows] = message.logs[rows]
        if rows:
            message = Message(message.terms[:rows], message.logs[:rows], message.shifts)
            message = carry(turned, codes[starts[:rows] + position], message, squared, signed)
            message = narrow(message, message.terms)
    return Message(terms[:, :count].copy(), logs, message.shifts)


@helper
def _odds(
    core: np.ndarray, outside: np.ndarray, below: np.ndarray, rows: np.ndarray, squared: bool
) -> np.ndarray:
    """(row, label): the value of each of `rows` with that label at this site."""
    (left, size, slices, right), count = core.shape, outside.shape[1]
    odds, counting = np.zeros((len(rows), size)), count_to(max(len(rows), left))
    half = np.empty((len(rows), count * size * slices * right), core.dtype)
    times(outside, rows, core.reshape(left, -1), half, counting, counting)
    leaf = right == slices == count == 1 == below.shape[1]
    for n in range(len(rows)):
        for x in range(size if leaf else 0):
            odds[n, x] = value_of(half[n, x] * below[rows[n], 0, 0], squared)
        for j in range(0 if leaf else below.shape[1]):
            one = at(half, n * half.shape[1])
            other = at(below, (rows[n] * below.shape[1] + j) * right)
            for _ in range(count):
                for x in range(size):
                    for _ in range(slices):
                        odds[n, x] += value_of(dot(one, other, right), squared)
                        one = at(one, right)
    return odds


@helper
def _add(odds: np.ndarray, rows: np.ndarray, logs: np.ndarray, out: np.ndarray) -> None:
    """Add odds × exp(logs) to `out` (row, label), whose last column is the log of its scale."""
    size = odds.shape[1]
    for n in range(len(rows)):
        row, largest = rows[n], 0.0
        for x in range(size):
            largest = max(largest, odds[n, x])
        if largest:
            ahead = logs[row] - out[row, size]
            factor = math.exp(-abs(ahead)) if ahead else 1.0
            old, new = (factor, 1.0) if ahead > 0 else (1.0, factor)
            out[row, size] = max(logs[row], out[row, size])
            for x in range(size):
                out[row, x] = old * out[row, x] + new * max(0.0, odds[n, x])


@helper
def _pick(odds: np.ndarray, rows: np.ndarray, chances: np.ndarray, symbols: np.ndarray) -> None:
    for n in range(len(rows)):
        total, pick = 0.0, 0
        for x in range(odds.shape[1]):
            odds[n, x] = total = total + max(0.0, odds[n, x])
        for x in range(odds.shape[1] - 1):
            pick += odds[n, x] <= chances[rows[n]] * total
        symbols[rows[n]] = pick


def add_odds(
    net: Wiring, symbols: np.ndarray, wanted: np.ndarray, log_factor: float, starts: np.ndarray,
    tables: np.ndarray,
) -> None:  # fmt: skip
    """Find the value of each row with each label in a `wanted` cell, the rest being as they are.

    It is added, times exp(`log_factor`), to the columns of `tables` from the site's `starts` on;
    see `_add`. `symbols` and `wanted` are (site, row).
    """
    _down(net, symbols, wanted, log_factor, starts, tables, _NONE)


def draw_gaps(net: Wiring, symbols: np.ndarray, rng: np.random.Generator) -> None:
    """Fill the gaps of `symbols` (site, row), each given its row's known and earlier cells."""
    _down(net, symbols, symbols < 0, 0.0, np.empty(0, int), _NONE, rng.random(symbols.shape))


@jit
def _down(
    net: Wiring, symbols: np.ndarray, wanted: np.ndarray, log_factor: float, starts: np.ndarray,
    tables: np.ndarray, chances: np.ndarray,
) -> None:  # fmt: skip
    """The walk from the root. At each site it adds to `tables`, or draws by uniform `chances`."""
    (sites, rows), drawing = symbols.shape, len(chances) > 0
    found = up(net, symbols, plain(0), sites)
    needed = np.zeros(sites + 1, np.bool_)
    only_gaps = True
    for site in range(sites - 1, -1, -1):
        asked = known = 0
        for n in range(rows):
            asked = asked + wanted[site, n]
            known = known + (wanted[site, n] & (symbols[site, n] >= 0))
        needed[site], only_gaps = needed[site] or asked > 0, only_gaps and not known
        needed[net.above[site]] |= needed[site]
    # Where terms cancel, only the root can tell an impossible row from rounding errors.
    possible = np.ones(rows, np.bool_)
    if only_gaps and net.signed:
        possible = log_values(found.below[-1], net.squared) > -np.inf
    seen, previous = [ones(rows, net.shapes[0, 0], net.entries)] * (sites + 1), [-1] * (sites + 1)
    for site in range(sites):
        core, parent, later = _core(net, site), net.above[site], found.later[site]
        if not needed[parent]:
            continue
        elder, previous[parent] = previous[parent], site
        if elder >= 0:
            again = drawing and needed[elder]
            sent = up(net, symbols, elder, site).sent[0] if again else found.sent[elder]
            seen[parent] = product(seen[parent], sent)
        if not needed[site]:
            continue
        if len(later.logs):
            outside = product(seen[parent], later)
        else:  # the last child, so the memory is free for the next message
            outside, seen[parent] = seen[parent], later
        outside = narrow(outside, found.sent[site].terms if only_gaps else outside.terms)
        some = np.flatnonzero(wanted[site] & possible).astype(np.uint32)
        if len(some):
            odds = _odds(core, outside.terms, found.below[site].terms, some, net.squared)
            if drawing:
                _pick(odds, some, chances[site], symbols[site])
            else:
                logs = (1 + net.squared) * (outside.logs + found.below[site].logs) + log_factor
                _add(odds, some, logs, tables[:, starts[site] :])
        if site + 1 < sites and net.above[site + 1] == site:
            onward = core.transpose(0, 1, 2, 3)  # of the same type as on the way up
            seen[site] = carry(onward, symbols[site], outside, net.squared, plain(0) > 0)
