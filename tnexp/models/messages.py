"""What one part of a network tells the rest: the basis of every posterior, condition and sample.

A message is (row, term, bond): a few vectors for each row, scaled to a largest entry of 1. The
terms are the labels of missing cells and the purification indices behind it. A linear family adds
them up. A squared one keeps them apart, as amplitudes, and squares last: so a small probability is
not lost beside large ones, as it is in a density matrix.

A row is *impossible* if nothing is left of its message at the root. An entry counts as 0 only where
it lies below the rounding error of the terms that cancel in it.
"""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tnexp.contraction.jit import jit
from tnexp.contraction.patterns import by_site
from tnexp.data.rows import MISSING
from tnexp.models.families import Family
from tnexp.models.topology import ROOT

if TYPE_CHECKING:
    from tnexp.models.network import TensorNetwork

_ROUNDING = 16 * np.finfo(float).eps
# Rows are taken in chunks whose messages hold about this many numbers.
_CHUNK = 2**22


def _fewer(family: Family, terms: np.ndarray) -> np.ndarray:
    """The same message in one term, or if squared in no more terms than its bond has entries."""
    if terms.shape[1] <= (terms.shape[2] if family.squared else 1):
        return terms
    return np.asarray(np.linalg.qr(terms, "r")) if family.squared else terms.sum(1, keepdims=True)


@jit
def _rescale(rows: np.ndarray, logs: np.ndarray) -> None:
    for n in range(len(rows)):
        size = 0.0
        for k in range(rows.shape[1]):
            size = max(size, abs(rows[n, k]))
        logs[n] += math.log(size)
        for k in range(rows.shape[1] if size else 0):
            rows[n, k] /= size


def _scaled(message: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """The message with a largest entry of 1. The log of the factor taken out is added to `logs`."""
    message = np.ascontiguousarray(message)
    _rescale(message.view(float).reshape(len(message), -1), logs)
    return message


@jit
def _drop_rounding(inputs: np.ndarray, errors: np.ndarray, terms: np.ndarray) -> None:
    """Clear the rounding errors of terms = inputs · matrix, where `errors` is ε |matrix|."""
    bounds = np.empty(errors.shape[1])
    for n in range(len(terms)):
        for b in range(len(bounds)):
            bounds[b] = 0.0
        for a in range(len(errors)):
            size = 0.0
            for k in range(inputs.shape[1]):
                size = max(size, abs(inputs[n, k, a]))
            for b in range(len(bounds)):
                bounds[b] += size * errors[a, b]
        for k in range(terms.shape[1]):
            for b in range(len(bounds)):
                terms[n, k, b] *= abs(terms[n, k, b]) >= bounds[b]


def carry(
    family: Family, core: np.ndarray, symbols: np.ndarray, message: np.ndarray, judge: bool = False
) -> np.ndarray:
    """Take a message across `core` (source, symbol, purification, target), by each row's symbol.

    If it is to `judge` what is impossible, rounding errors become 0.
    """
    source, target, pieces = len(core), core.shape[3], []
    if family.nonnegative and source == 1:  # a leaf of many labels is only looked up
        table = core[0, :, 0]
        return np.vstack([table, table.sum(axis=0)])[symbols, None] * message
    for symbol in np.unique(symbols):
        rows = np.flatnonzero(symbols == symbol)
        # Without its masked labels, a missing cell takes the very same sums as a known one.
        labels = core.any(axis=(0, 2, 3)) if symbol == MISSING and core.any() else [symbol]
        slices, inputs = core[:, labels].reshape(source, -1, target), message.take(rows, axis=0)
        flat = (slices if family.squared else slices.sum(axis=1)).reshape(source, -1)
        terms = (inputs.reshape(-1, source) @ flat).reshape(*inputs.shape[:2], -1)
        if judge and not family.nonnegative:
            parts = 1 + family.complex
            errors = (_ROUNDING * np.abs(flat)).repeat(parts, axis=0).repeat(parts, axis=1)
            _drop_rounding(inputs.view(float), errors, terms.view(float))
        pieces.append((rows, _fewer(family, terms.reshape(len(rows), -1, target))))
    out = np.zeros((len(message), max(terms.shape[1] for _, terms in pieces), target), core.dtype)
    for rows, terms in pieces:
        out[rows, : terms.shape[1]] = terms
    return out


class Wide(NamedTuple):
    """A product of messages, each entry of whose bond has its own log scale (row, bond), if any.

    Among many branches a state may fall further behind than a float can hold, and then catch up.
    """

    terms: np.ndarray
    shifts: np.ndarray | None = None


@jit
def _shift(terms: np.ndarray, shifts: np.ndarray) -> bool:
    """Move the scale of an entry that is far from 1 into `shifts`. True if there was one."""
    (rows, count, bond, parts), moved = terms.shape, False
    for n in range(rows):
        for b in range(bond):
            size = 0.0
            for k in range(count):
                for part in range(parts):
                    size += abs(terms[n, k, b, part])
            if size > 1e30 or 0.0 < size < 1e-30:
                moved, shifts[n, b] = True, math.log(size)
                for k in range(count):
                    for part in range(parts):
                        terms[n, k, b, part] /= size
    return moved


def product(family: Family, first: Wide, second: Wide | None) -> Wide:
    """Two messages that meet at a bond, as one."""
    if second is None:
        return first
    terms = first.terms[:, :, None] * second.terms[:, None]
    terms = np.ascontiguousarray(_fewer(family, terms.reshape(len(terms), -1, terms.shape[3])))
    own, before = np.zeros(terms.shape[::2]), (first.shifts, second.shifts)
    shifts = [each for each in before if each is not None]
    shifts += [own] * _shift(terms.view(float).reshape(*terms.shape, -1), own)
    return Wide(terms, sum(shifts[1:], shifts[0]) if shifts else None)


def narrow(message: Wide, logs: np.ndarray | None = None) -> np.ndarray:
    """On one scale, with a largest entry of 1. The factor taken out goes to `logs`."""
    (terms, shifts), logs = message, np.zeros(len(message.terms)) if logs is None else logs
    if shifts is None:
        return _scaled(terms.copy(), logs)
    shifts = np.where(terms.any(axis=1), shifts, np.finfo(float).min)
    logs += (top := shifts.max(axis=1)) * terms.any(axis=(1, 2))
    return _scaled(terms * np.exp(shifts - top[:, None])[:, None], logs)


class Upward(NamedTuple):
    """The messages from the leaves, by site.

    below  all that its children send it; for ROOT, what the root receives
    sent   what it sends to its parent
    later  what its later siblings send, if it has any
    logs   for each row, the log of all the factors that were taken out
    """

    below: dict[int, np.ndarray]
    sent: dict[int, np.ndarray]
    later: dict[int, Wide]
    logs: np.ndarray


def up(
    network: "TensorNetwork", cores: Sequence[np.ndarray], symbols: np.ndarray, sites: range
) -> Upward:
    """The messages of `sites`, a whole branch or all, for `symbols` (site, row)."""
    family, found = network.family, Upward({}, {}, {}, np.zeros(symbols.shape[1]))
    above, waiting = network.topology.above, dict[int, Wide]()
    for site in reversed(sites):
        core, parent = cores[site].transpose(3, 1, 2, 0), above[site]
        if site not in found.below:
            found.below[site] = np.ones((symbols.shape[1], 1, len(core)), family.dtype)
        message = carry(family, core, symbols[site], found.below[site], judge=True)
        found.sent[site] = found.below[parent] = _scaled(message, found.logs)
        if parent in waiting:
            found.later[site] = waiting[parent]
        waiting[parent] = product(family, Wide(found.sent[site]), found.later.get(site))
        if site in found.later and parent == site - 1:  # the first of several children
            found.below[parent] = narrow(waiting[parent], found.logs)
    return found


def at_root(network: "TensorNetwork", codes: np.ndarray) -> tuple[Upward, np.ndarray]:
    """All the upward messages for `codes` (row, column), and each row's log value."""
    family, symbols = network.family, by_site(codes, network.topology.columns)
    found = up(network, network.cores, symbols, range(len(symbols)))
    ones = np.ones((network.bonds[0], 1, 1, 1), family.dtype)
    total = carry(family, ones, np.zeros(len(codes), int), found.below[ROOT], judge=True)
    values = family.value(_scaled(total, found.logs)).ravel().clip(0)
    with np.errstate(divide="ignore"):
        return found, np.log(values) + (1 + family.squared) * found.logs


def chunk_rows(network: "TensorNetwork") -> int:
    """How many rows to take at a time."""
    squared, widest = network.family.squared, max(network.sizes) * network.purification
    per_row = sum(bond ** (1 + squared) for bond in network.bonds) + sum(network.sizes)
    return int(np.clip(_CHUNK // (per_row + widest * network.rank ** (1 + squared)), 1, 8192))


def log_values(network: "TensorNetwork", codes: np.ndarray) -> np.ndarray:
    """log T for each row of `codes`: -inf if it is impossible."""
    logs = np.empty(len(codes))
    for start in range(0, len(codes), step := chunk_rows(network) if len(codes) else 1):
        logs[start : start + step] = at_root(network, codes[start : start + step])[1]
    return logs


def down(network: "TensorNetwork", codes: np.ndarray, found: Upward) -> Iterator[np.ndarray]:
    """For each site, what the rest of the network tells its left bond."""
    family, topology, unused = network.family, network.topology, np.zeros(len(codes))
    symbols = by_site(codes, topology.columns)
    seen = {ROOT: Wide(np.ones((len(codes), 1, network.bonds[0]), family.dtype))}
    for site, (core, parent) in enumerate(zip(network.cores, topology.above, strict=True)):
        before = seen.pop(parent)
        if site in found.later:
            seen[parent] = product(family, before, Wide(found.sent[site]))
        # A state that the site rules out must not set the scale, or the others could underflow.
        terms, shifts = product(family, before, found.later.get(site))
        yield (outside := narrow(Wide(terms * found.sent[site].any(axis=1, keepdims=True), shifts)))
        if site not in topology.leaves:
            seen[site] = Wide(_scaled(carry(family, core, symbols[site], outside), unused))


def posteriors(network: "TensorNetwork", codes: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each row's log value, and for each column P(label | the rest of the row).

    A column's table is (row, label), over the rows that lack it. An impossible row gets zeros.
    """
    (found, logs), tables = at_root(network, codes), {}
    for site, outside in enumerate(down(network, codes, found)):
        core, column = network.cores[site], network.topology.columns[site]
        if column >= codes.shape[1]:  # a hidden core
            continue
        rows, (left, size, slices, right) = codes[:, column] == MISSING, core.shape
        terms, below = outside.shape[1], found.below[site][rows].swapaxes(1, 2)
        half = outside[rows].reshape(-1, left) @ core.reshape(left, -1)
        values = network.family.value(half.reshape(-1, terms * size * slices, right) @ below)
        table = values.reshape(-1, terms, size, slices * below.shape[2]).sum(axis=(1, 3)).clip(0)
        totals = table.sum(axis=1) * (logs[rows] > -np.inf)
        tables[column] = table / np.where(totals > 0, totals, np.inf)[:, None]
    return logs, [tables[column] for column in range(len(tables))]
