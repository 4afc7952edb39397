"""A message, and what can be done with one.

A message is a few vectors for each row. These *terms* are the labels of missing cells and the
purification indices behind it. A linear family adds them up. A squared one keeps them apart, as
amplitudes, and squares last: so a small probability is not lost beside large ones, as it is in a
density matrix.

An entry counts as 0 only where it lies below the rounding error of the terms that cancel in it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tnexp.contraction.jit import helper, melted, plain, shared
from tnexp.contraction.pointers import at
from tnexp.contraction.products import SET, Axis, matmul

_ROUNDING = 16 * np.finfo(float).eps
# While all entries are 0 or in this range, nothing is rescaled.
_SMALL, _LARGE = 1e-30, 1e30


class Message(NamedTuple):
    """`terms` (row, term, bond), times exp of `logs` (row) and of `shifts` (row, bond), if any.

    Only a product has shifts. Among many branches a state may fall further behind than a float can
    hold, and then catch up.
    """

    terms: np.ndarray
    logs: np.ndarray
    shifts: np.ndarray


@helper
def ones(rows: int, bond: int, like: np.ndarray) -> Message:
    return Message(np.ones((rows, 1, bond), like.dtype), np.zeros(rows), np.empty((0, 0)))


@helper
def size_of(entry: Any) -> float:
    return abs(entry.real) + abs(entry.imag)


@helper
def _in_range(terms: np.ndarray) -> bool:
    flat, outside = terms.ravel(), 0
    for k in range(len(flat)):
        size = size_of(flat[k])
        outside += (size > _LARGE) | ((size > 0.0) & (size < _SMALL))
    return outside == 0


@helper
def _compress(terms: np.ndarray, out: np.ndarray) -> None:
    """Fill the zeros `out` with no more terms than the bond has entries, and the same squares.

    This is the R of modified Gram-Schmidt. It uses up `terms`.
    """
    count, bond = terms.shape
    for j in range(bond):
        for k in range(count):
            factor = np.conj(terms[k, j])
            for b in range(j, bond if factor != 0 else 0):
                out[j, np.uint64(b)] += factor * terms[k, np.uint64(b)]
        scale = 1 / math.sqrt(out[j, j].real) if out[j, j].real > 0.0 else 0.0
        for b in range(j, bond):
            out[j, np.uint64(b)] *= scale
        for k in range(count):
            factor = terms[k, j] * scale
            for b in range(j + 1, bond if factor != 0 else 0):
                terms[k, np.uint64(b)] -= factor * out[j, np.uint64(b)]


@melted
def times(
    terms: np.ndarray, rows: np.ndarray, matrix: np.ndarray, out: np.ndarray, places: np.ndarray,
    counting: np.ndarray,
) -> None:  # fmt: skip
    """Write the terms of `rows` times `matrix`, side by side, to these `places` of `out`."""
    (_, count, bond), width = terms.shape, matrix.shape[1]
    new = Axis(at(places, 0), len(rows), out.shape[1])
    old = Axis(at(rows, 0), len(rows), count * bond)
    columns, lines = Axis(at(counting, 0), bond, 1), Axis(at(counting, 0), bond, width)
    for k in range(count):
        result, term = at(out, k * width), at(terms, k * bond)
        matmul(result, new, term, old, columns, at(matrix, 0), lines, width, SET)


@helper
def count_to(stop: int) -> np.ndarray:
    counting = np.empty(stop, np.uint32)
    for k in range(stop):
        counting[k] = k
    return counting


@helper
def _operator(core: np.ndarray, symbol: int, squared: bool) -> np.ndarray:
    """(source, term × target). A missing cell takes every label.

    Without its masked labels, it takes the very same sums as a known one.
    """
    source, size, slices, target = core.shape
    labels, count = np.empty(size, np.int64), 0
    for x in range(size) if symbol < 0 else range(symbol, symbol + 1):
        labels[count] = x
        count += 1 if symbol >= 0 or not squared or core[:, x].any() else 0
    out = np.zeros((source, max(1, count * slices * squared), target), core.dtype)
    for a in range(source):
        for k in range(count * slices):
            x, m = labels[k // slices], k % slices
            for b in range(target):
                out[a, k * squared, b] += core[a, x, m, b]
    return out.reshape(source, -1)


@helper
def _drop_rounding(
    terms: np.ndarray, rows: np.ndarray, operator: np.ndarray, new: np.ndarray
) -> None:
    """Clear the rounding errors of `new`, which has the terms of `rows` times `operator`."""
    sizes, width = np.empty((len(rows), len(operator))), operator.shape[1]
    for n in range(len(rows)):
        for a in range(len(operator)):
            sizes[n, a] = _ROUNDING * _largest(terms, plain(rows[n]), a)
    bounds = np.dot(sizes, np.abs(operator))
    for n in range(len(rows)):
        for first in range(0, new.shape[1], width):
            term = new[n, first:]
            for b in range(width):
                term[b] = term[b] if size_of(term[b]) >= bounds[n, b] else 0


@helper
def _by_symbol(symbols: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the order of their symbols, gaps first, and where each symbol's rows start."""
    starts, order = np.zeros(size + 3, np.int64), np.empty(len(symbols), np.uint32)
    for symbol in symbols:
        starts[symbol + 3] += 1
    for k in range(size + 2):
        starts[k + 1] += starts[k]
    for n in range(len(symbols)):
        order[starts[symbols[n] + 2]] = n
        starts[symbols[n] + 2] += 1
    return order, starts


@helper
def _looked_up(core: np.ndarray, symbols: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """A linear leaf needs no product, however many labels it has."""
    _, size, _, target = core.shape
    table = np.zeros((size + 1, target), core.dtype)
    for x in range(size):
        for b in range(target):
            table[x + 1, b] = core[0, x, 0, b]
            table[0, b] += core[0, x, 0, b]
    out = np.empty((len(symbols), 1, target), core.dtype)
    for n in range(len(symbols)):
        label, factor = np.uint64(symbols[n] + 1), factors[n, 0, 0]
        for b in range(target):
            out[n, 0, b] = factor * table[label, b]
    return out


@helper
def carry(
    core: np.ndarray, symbols: np.ndarray, message: Message, squared: bool, judge: bool
) -> Message:
    """Take a message without shifts across `core` (source, symbol, purification, target).

    If it is to `judge` what is impossible, rounding errors become 0.
    """
    (source, size, slices, target), (rows, count, _) = core.shape, message.terms.shape
    if source == 1 and not (squared or judge):
        return Message(_looked_up(core, symbols, message.terms), message.logs, message.shifts)
    order, starts = _by_symbol(symbols, size)
    most = min(target, count * slices * (size if starts[1] else 1)) if squared else 1
    out = np.zeros((rows, most, target), core.dtype)
    flat, counting = out.reshape(rows, -1), count_to(max(rows, source))
    for symbol in range(-1, size):
        some = order[starts[symbol + 1] : starts[symbol + 2]]
        if not len(some):
            continue
        operator = _operator(core, symbol, squared)
        width = count * operator.shape[1]
        direct = width <= flat.shape[1] and not judge
        each = flat if direct else np.empty((len(some), width), core.dtype)
        times(message.terms, some, operator, each, some if direct else counting, counting)
        if direct:
            continue
        if judge:
            _drop_rounding(message.terms, some, operator, each)
        if each.shape[1] > flat.shape[1]:
            for n in range(len(some)):
                _compress(each[n].reshape(-1, target), out[some[n]])
            continue
        for n in range(len(some)):
            row = some[n]
            for k in range(each.shape[1]):
                flat[row, k] = each[n, k]
    return Message(out, message.logs, message.shifts)


@helper
def _pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each term of one times each term of the other."""
    (rows, count, bond), others = first.shape, second.shape[1]
    if count * others == 1:
        return (first.ravel() * second.ravel()).reshape(first.shape)
    out = np.zeros((rows, min(bond, count * others), bond), first.dtype)
    spare = np.empty((count * others, bond), first.dtype)
    for n in range(rows):
        terms = spare if count * others > bond else out[n]
        for j in range(count):
            for k in range(others):
                for b in range(bond):
                    terms[j * others + k, b] = first[n, j, b] * second[n, k, b]
        if count * others > bond:
            _compress(terms, out[n])
    return out


@helper
def _largest(terms: np.ndarray, row: int, entry: int) -> float:
    size = 0.0
    for k in range(terms.shape[1]):
        size = max(size, size_of(terms[row, k, entry]))
    return size


@helper
def product(first: Message, second: Message) -> Message:
    """Two messages that meet at a bond, as one."""
    terms, logs = _pairs(first.terms, second.terms), first.logs + second.logs
    if not (first.shifts.size or second.shifts.size) and _in_range(terms):
        return Message(terms, logs, first.shifts)
    rows, count, bond = terms.shape
    shifts = np.zeros((rows, bond))
    for n in range(rows):
        for b in range(bond):
            shift = first.shifts[n, b] if first.shifts.size else 0.0
            shift += second.shifts[n, b] if second.shifts.size else 0.0
            size = _largest(terms, n, b)
            if size > _LARGE or 0.0 < size < _SMALL:
                shift += math.log(size)
                for k in range(count):
                    terms[n, k, b] /= size
            shifts[n, b] = shift
    return Message(terms, logs, shifts)


@shared
def narrow(message: Message, allowed: np.ndarray) -> Message:
    """In range, and without shifts.

    A state at which all the terms `allowed` are 0 is cleared first. If it set the scale, the
    others could underflow.
    """
    if not message.shifts.size and _in_range(message.terms):
        return message
    terms, logs = message.terms.copy(), message.logs.copy()
    (rows, count, bond), shifts = terms.shape, message.shifts
    sizes = np.empty(bond)
    for n in range(rows):
        top, largest = -np.inf if shifts.size else 0.0, 0.0
        for b in range(bond):
            sizes[b] = _largest(terms, n, b) if _largest(allowed, n, b) else 0.0
            top = max(top, shifts[n, b]) if shifts.size and sizes[b] else top
        for b in range(bond):
            behind = shifts[n, b] - top if shifts.size else 0.0
            factor = (math.exp(behind) if behind else 1.0) if sizes[b] else 0.0
            largest, sizes[b] = max(largest, sizes[b] * factor), factor
        if largest:
            logs[n] += top + math.log(largest)
        for k in range(count):
            for b in range(bond):
                terms[n, k, b] = terms[n, k, b] * sizes[b] / (largest or 1.0)
    return Message(terms, logs, np.empty((0, 0)))


@helper
def value_of(product: Any, squared: bool) -> float:
    return product.real**2 + product.imag**2 if squared else product.real


@shared
def log_values(root: Message, squared: bool) -> np.ndarray:
    """log T for each row, from the message at the root: -inf if nothing is left of it."""
    (rows, count, bond), logs = root.terms.shape, np.empty(len(root.logs))
    for n in range(rows):
        value = bound = 0.0
        for b in range(bond):
            bound += _ROUNDING * _largest(root.terms, n, b)
        for k in range(count):
            total = root.terms[n, k, 0]
            for b in range(1, bond):
                total += root.terms[n, k, b]
            value += value_of(total, squared) if size_of(total) >= bound else 0.0
        logs[n] = math.log(max(0.0, value)) + (1 + squared) * root.logs[n]
    return logs
