"""One step across a core, for all nodes that share a site and a symbol, and its derivative.

    vector step    v' = v A               `mps_*`, `hmm`, and `bm_*` on complete rows
    matrix step    ρ' = Σ_t A_t† ρ A_t    `lps_*`, and `bm_*` where a cell is summed out

The terms t are the purification index, and for a missing cell the symbol too. A step upward takes
each A transposed. The derivative by a state is again a state, which steps the other way.
"""

from typing import NamedTuple

import numpy as np

from tnexp.contraction.jit import helper, melted, plain
from tnexp.contraction.pointers import Pointer, at
from tnexp.contraction.products import ADD, CONJUGATE_ALL, CONJUGATE_X, SET, Axis, matmul

# A matrix step takes so many nodes at a time that their ρ A have about this many entries.
HALVES = 2048


class Operator(NamedTuple):
    """The matrices A as (source, term, target), with `pitch` terms from a source to the next."""

    entries: Pointer
    source: int
    terms: int
    target: int
    pitch: int


class States(NamedTuple):
    """`count` nodes of a step, whose `entries` are (node, bond) or (node, bond, bond)."""

    entries: Pointer
    nodes: Pointer
    count: int  # type: ignore[assignment]


class Room(NamedTuple):
    """Spare memory: for an operator, its gradient, ρ A, and three lists of picks.

    `counting` holds 0, 1, 2, ...
    """

    operator: Pointer
    gradient: Pointer
    halves: Pointer
    picks: tuple[Pointer, Pointer, Pointer]
    counting: Pointer


@melted
def slices(memory: np.ndarray, shapes: np.ndarray, site: int, symbol: int) -> Operator:
    """The part of a site's core that a symbol takes, where it lies."""
    left, size, terms, right = shapes[site, 0], shapes[site, 1], shapes[site, 2], shapes[site, 3]
    first, count = (symbol * terms, terms) if symbol < size else (0, size * terms)
    start = shapes[site, 4] // (memory.itemsize // 8) + first * right
    return Operator(at(memory, start), left, count, right, size * terms)


@melted
def _blank(core: Operator, upward: bool, matrix: bool, memory: Pointer) -> Operator:
    source, target = (core.target, core.source) if upward else (core.source, core.target)
    terms = core.terms if matrix else 1
    return Operator(memory, source, terms, target, terms)


@helper
def _transfer(core: Operator, copy: Operator, upward: bool, back: bool) -> None:
    """Fill `copy` from `core`, or add it `back`. A copy with one term stands for their sum."""
    down, across = (1, core.pitch * core.target) if upward else (core.pitch * core.target, 1)
    for k in range(core.terms):
        term = min(k, copy.terms - 1)
        for a in range(copy.source):
            own = at(core.entries, k * core.target + a * down)
            row = at(copy.entries, (a * copy.terms + term) * copy.target)
            if back:
                for b in range(copy.target):
                    own[b * across] += row[b]
            elif k > term:
                for b in range(copy.target):
                    row[b] += own[b * across]
            else:
                for b in range(copy.target):
                    row[b] = own[b * across]


@melted
def _is_ready(core: Operator, upward: bool, matrix: bool) -> bool:
    return not upward and (matrix or core.terms == 1)


@melted
def _operator(core: Operator, upward: bool, matrix: bool, room: Room) -> Operator:
    """In the direction of travel. A vector step takes the sum of the terms."""
    if _is_ready(core, upward, matrix):
        return core
    copy = _blank(core, upward, matrix, room.operator)
    _transfer(core, copy, upward, plain(0) > 0)
    return copy


@melted
def _nested(outer: Axis, inner: int, stride: int, picks: Pointer) -> Axis:
    """An axis of (outer, inner), where `outer.stride` is in units of the new `stride`."""
    for k in range(inner):
        for n in range(outer.count):
            picks[n * inner + k] = outer.picks[n] * outer.stride + k
    return Axis(picks, outer.count * inner, stride)


@melted
def _across(
    a: Operator, old: States, new: States, matrix: bool, how: int, room: Room
) -> tuple[Axis, Axis, Axis]:
    """Take the step. A matrix step returns the axes of its second product, for its gradient."""
    count, source, target, counting = old.count, a.source, a.target, room.counting
    rows, new_rows = Axis(old.nodes, count, source), Axis(new.nodes, count, target)
    columns, sources = Axis(counting, source, 1), Axis(counting, source, a.pitch * target)
    if not matrix:
        matmul(new.entries, new_rows, old.entries, rows, columns, a.entries, sources, target, how)
        return rows, rows, rows
    width, rows = a.terms * target, _nested(rows, source, source, room.picks[0])
    halves = Axis(counting, rows.count, width)  # ρ A is (node, source; term, target)
    matmul(room.halves, halves, old.entries, rows, columns, a.entries, sources, width, SET)
    # Since ρ' is Hermitian, it is also (ρ A)† A.
    new_rows = _nested(new_rows, target, target, room.picks[0])
    turned = _nested(Axis(counting, count, source * width), target, plain(1), room.picks[1])
    terms = _nested(Axis(counting, source, a.pitch), a.terms, target, room.picks[2])
    columns, how = Axis(counting, terms.count, target), how + CONJUGATE_X
    matmul(new.entries, new_rows, room.halves, turned, columns, a.entries, terms, target, how)
    return new_rows, turned, terms


@melted
def _at_once(core: Operator, matrix: bool, count: int) -> int:
    return max(1, HALVES // (core.source * core.terms * core.target)) if matrix else count


@melted
def _some(states: States, first: int, most: int) -> States:
    return States(states.entries, at(states.nodes, first), min(most, states.count - first))


@melted
def forward(
    core: Operator, upward: bool, matrix: bool, old: States, new: States, room: Room
) -> None:
    """Carry the `old` states across `core`, to the `new` ones."""
    a, most = _operator(core, upward, matrix, room), _at_once(core, matrix, old.count)
    for first in range(0, old.count, most):
        _across(a, _some(old, first, most), _some(new, first, most), matrix, SET, room)


@melted
def backward(
    core: Operator, gradient: Operator, upward: bool, matrix: bool, old: States, adjoint: States,
    pulled: States, wanted: bool, room: Room,
) -> None:  # fmt: skip
    """Add to the core's `gradient`, and if `wanted` to `pulled`: the derivative by `old`.

    `adjoint` is the derivative by the new ones. A matrix step adds the gradient through one of its
    two factors, which is half.
    """
    turned, count, counting = matrix and not upward, old.count, room.counting
    direct = _is_ready(core, turned, matrix)
    slope = gradient if direct else _blank(core, turned, matrix, room.gradient)
    for k in range(0 if direct else slope.source * slope.terms * slope.target):
        slope.entries[k] = 0
    if not matrix:  # the outer products of the states on its left and on its right
        left, right = (adjoint, old) if upward else (old, adjoint)
        matmul(
            slope.entries, Axis(counting, slope.source, slope.pitch * slope.target),
            left.entries, Axis(counting, slope.source, 1), Axis(left.nodes, count, slope.source),
            right.entries, Axis(right.nodes, count, slope.target), slope.target,
            ADD + CONJUGATE_ALL,
        )  # fmt: skip
    if matrix or wanted:
        a, most = _operator(core, not upward, matrix, room), _at_once(core, matrix, count)
        for first in range(0, count, most):
            some = _some(adjoint, first, most), _some(pulled, first, most)
            rows, halves, terms = _across(a, some[0], some[1], matrix, ADD, room)
            if matrix:  # (Γ Aᵀ) conj(ρ), for the adjoint Γ
                matmul(
                    slope.entries, terms, room.halves, Axis(counting, terms.count, a.target),
                    halves, old.entries, rows, a.target, ADD + CONJUGATE_X + CONJUGATE_ALL,
                )  # fmt: skip
    if not direct:
        _transfer(gradient, slope, turned, plain(1) > 0)
