"""The log value of every row, and its gradient.

Take the steps of both walks, join the two leaves of each row, and take the steps back. The way out
leaves its states on a tape for the way back, which carries their derivatives: the *adjoints*.
"""

import math
from typing import NamedTuple

import numpy as np

from tnexp.contraction.jit import helper, jit, melted, plain
from tnexp.contraction.pointers import Pointer, at, view
from tnexp.contraction.products import dot, multiply
from tnexp.contraction.schedule import FIRST, OPEN, PRODUCT, RUN, SITE, SLOT, START, UPWARD
from tnexp.contraction.steps import HALVES, Room, States, backward, forward, slices
from tnexp.contraction.terms import size_of

# A row's value: the product of its matrices, its squared modulus, or that summed over terms.
LINEAR, SQUARED, PURIFIED = 0, 1, 2
# A state whose size leaves this range is rescaled, and its log scale takes the difference.
_SMALL, _LARGE = 1e-30, 1e30
# From this many products in a row on, each entry has its own scale. In a star, a class may fall
# further behind than a float can hold, and then catch up.
_LONG_RUN = 12
# What `_plan` finds for each step: the entries of a node, and where its state and adjoint lie.
_ENTRIES, _STATE, _ADJOINT = map(plain, range(3))

_ONE, _OTHER = plain(0), plain(1)


class _Walk(NamedTuple):
    """What both directions share.

    sizes   (step, node): what the node's state was divided by
    scales  (slot, node): the log of all that it and its sources were divided by
    shifts  (slot, entry): the same for each entry, in a long run of products
    """

    shapes: np.ndarray
    matrix: bool
    steps: np.ndarray
    sources: np.ndarray
    bounds: np.ndarray
    plan: np.ndarray
    memory: np.ndarray
    sizes: np.ndarray
    scales: np.ndarray
    shifts: np.ndarray
    room: Room


@melted
def _held(walk: _Walk, step: int, kind: int) -> Pointer:
    return at(walk.memory, walk.plan[step, kind])


@melted
def _rescale(walk: _Walk, step: int) -> None:
    """Bring each node's state into range."""
    entries, parts = walk.plan[step, _ENTRIES], walk.memory.itemsize // 8
    numbers = at(walk.memory.view(np.float64), parts * walk.plan[step, _STATE])
    for n in range(walk.bounds[step, -1]):
        state, walk.sizes[step, n] = at(numbers, n * parts * entries), 1.0
        if not _SMALL**2 < dot(state, state, parts * entries) < _LARGE**2:
            size = 0.0
            for k in range(parts * entries):
                size += abs(state[k])
            if size > 0.0:
                walk.sizes[step, n] = size
                walk.scales[walk.steps[step, SLOT], n] += math.log(size)
                for k in range(parts * entries):
                    state[k] /= size


@helper
def _shift(walk: _Walk, step: int) -> None:
    """Keep each entry of a product in range, and at the end of the run return to one scale.

    The factors that do so go on the tape, after the state.
    """
    fields, total, entries = walk.steps[step], walk.bounds[step, -1], walk.plan[step, _ENTRIES]
    new, factors = view(_held(walk, step, _STATE), 0, (2, total, entries))
    old = view(
        walk.shifts[walk.steps[step - fields[FIRST], SLOT]], 0, (len(walk.sizes[0]), entries)
    )
    logs = view(walk.shifts[fields[SLOT]], 0, (total, entries))
    for n in range(total):
        top, source = -np.inf, walk.sources[step, 0, n]
        for k in range(entries):
            logs[n, k] = old[source, k] if fields[RUN] > _LONG_RUN else 0.0
        for k in range(0 if fields[OPEN] else entries):
            top = max(top, logs[n, k] + math.log(size_of(new[n, k])))
        walk.scales[fields[SLOT], n] += top if top > -np.inf else 0.0
        for k in range(entries):
            size, factor = size_of(new[n, k]), 1.0
            if size <= 1e-300:
                factor = 0.0
            elif not (fields[OPEN] and _SMALL < size < _LARGE):
                factor = 1 / size if fields[OPEN] else math.exp(logs[n, k] - top)
                logs[n, k] += math.log(size)
            new[n, k] *= factor
            factors[n, k] = factor


@melted
def _input(walk: _Walk, step: int, which: int, kind: int, node: int) -> Pointer:
    """The state or adjoint of the node from which one of a product's is made."""
    offset = np.int64(walk.sources[step, which, node]) * walk.plan[step, _ENTRIES]
    return at(_held(walk, step - walk.steps[step, FIRST + which], kind), offset)


@melted
def _nodes(walk: _Walk, step: int, symbol: int, kind: int) -> tuple[States, States]:
    """The states or adjoints of the nodes with a symbol: before the step, and after it."""
    start, before = walk.bounds[step, symbol], step - walk.steps[step, FIRST]
    count = walk.bounds[step, symbol + 1] - start
    return (
        States(_held(walk, before, kind), at(walk.sources[step], start), count),
        States(_held(walk, step, kind), at(walk.room.counting, start), count),
    )


@melted
def _outward(walk: _Walk, params: np.ndarray) -> None:
    for step in range(len(walk.steps)):
        fields, total, entries = walk.steps[step], walk.bounds[step, -1], walk.plan[step, _ENTRIES]
        site, state, scales = fields[SITE], _held(walk, step, _STATE), walk.scales[fields[SLOT]]
        for n in range(total):
            scales[n] = 0.0
        if site == START:
            for k in range(entries):
                state[k] = 1
            continue
        for which in range(2 if site == PRODUCT else 1):
            old = walk.scales[walk.steps[step - fields[FIRST + which], SLOT]]
            for n in range(total):
                scales[n] += old[walk.sources[step, which, n]]
        if site == PRODUCT:
            for n in range(total):
                one, other = (
                    _input(walk, step, _ONE, _STATE, n),
                    _input(walk, step, _OTHER, _STATE, n),
                )
                multiply(at(state, n * entries), one, other, entries, False)
            if fields[RUN] >= _LONG_RUN:
                _shift(walk, step)
        else:
            for symbol in range(walk.shapes[site, 1] + 1):
                old_states, new_states = _nodes(walk, step, symbol, _STATE)
                if old_states.count:
                    core, upward = slices(params, walk.shapes, site, symbol), fields[UPWARD] > 0
                    forward(core, upward, walk.matrix, old_states, new_states, walk.room)
        _rescale(walk, step)


@melted
def _clear(walk: _Walk, step: int) -> None:
    adjoint = _held(walk, step, _ADJOINT)
    for k in range(walk.bounds[step, -1] * walk.plan[step, _ENTRIES]):
        adjoint[k] = 0


@melted
def _homeward(walk: _Walk, params: np.ndarray, gradient: np.ndarray) -> None:
    """Carry the adjoints at the ends of the walks back to their starts, adding to `gradient`."""
    for step in range(len(walk.steps) - 1, -1, -1):
        fields, total, entries = walk.steps[step], walk.bounds[step, -1], walk.plan[step, _ENTRIES]
        site, adjoint, before = fields[SITE], _held(walk, step, _ADJOINT), step - fields[FIRST]
        if site == START:
            continue
        for n in range(total):
            if walk.sizes[step, n] != 1.0:
                for k in range(n * entries, (n + 1) * entries):
                    adjoint[k] /= walk.sizes[step, n]
        if site == PRODUCT:
            if fields[RUN] >= _LONG_RUN:
                factors = at(_held(walk, step, _STATE), total * entries)
                multiply(adjoint, adjoint, factors, total * entries, False)
            for which in range(2):
                _clear(walk, step - fields[FIRST + which])
                for n in range(total):
                    other = _input(walk, step, 1 - which, _STATE, n)
                    pulled = _input(walk, step, which, _ADJOINT, n)
                    multiply(pulled, at(adjoint, n * entries), other, entries, True)
            continue
        _clear(walk, before)
        for symbol in range(walk.shapes[site, 1] + 1):
            old = _nodes(walk, step, symbol, _STATE)[0]
            if old.count:
                core = slices(params, walk.shapes, site, symbol)
                slope = slices(gradient, walk.shapes, site, symbol)
                pulled_states, adjoints = _nodes(walk, step, symbol, _ADJOINT)
                backward(
                    core, slope, fields[UPWARD] > 0, walk.matrix, old, adjoints, pulled_states,
                    walk.steps[before, SITE] != START, walk.room,
                )  # fmt: skip


@melted
def _join(
    walk: _Walk, first: int, leaves: np.ndarray, rule: int, weights: np.ndarray, logs: np.ndarray
) -> None:
    """Write each row's log value, and add its weighted derivatives to its two leaves' adjoints.

    Those of a squared family are doubled, since each core is a factor of its value twice.
    """
    last, power = len(walk.steps) - 1, 2 if rule == SQUARED else 1
    # A walk that is only its start has more ones than the bond needs.
    entries = min(walk.plan[first, _ENTRIES], walk.plan[last, _ENTRIES])
    scales = walk.scales[walk.steps[first, SLOT]], walk.scales[walk.steps[last, SLOT]]
    states = _held(walk, first, _STATE), _held(walk, last, _STATE)
    adjoints = _held(walk, first, _ADJOINT), _held(walk, last, _ADJOINT)
    if len(weights):
        _clear(walk, first)
        _clear(walk, last)
    for row in range(len(logs)):
        a, b = np.int64(leaves[0, row]), np.int64(leaves[1, row])
        left, right = at(states[0], a * entries), at(states[1], b * entries)
        product = dot(left, right, entries)
        value = product.real**2 + product.imag**2 if rule == SQUARED else product.real
        if value <= 0.0:
            logs[row] = -np.inf
            continue
        logs[row] = math.log(value) + power * (scales[0][a] + scales[1][b])
        if len(weights):
            share = weights[row] / value * (1 if rule == LINEAR else 2)
            slope = share * product.conjugate() if rule == SQUARED else share
            multiply(at(adjoints[0], a * entries), slope, right, entries, True)
            multiply(at(adjoints[1], b * entries), slope, left, entries, True)


@melted
def _aligned(entries: int) -> int:
    return (entries + 7) & -8


@melted
def _plan(
    shapes: np.ndarray, matrix: bool, steps: np.ndarray, bounds: np.ndarray, taped: bool,
    plan: np.ndarray,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Fill `plan`. Returns the number of slots, and the sizes of a slot, the tape and an operator.

    Adjoints take turns in the slots, and unless `taped`, so do the states.
    """
    slots = slot = tape = operator = widest = 0
    for site in range(len(shapes)):
        left, right = shapes[site, 0], shapes[site, 3]
        terms = shapes[site, 1] * shapes[site, 2] if matrix else 1
        widest, operator = max(widest, left, right), max(operator, left * terms * right)
    for step in range(len(steps)):
        site = steps[step, SITE]
        bond = widest if site < 0 else shapes[site, 0 if steps[step, UPWARD] else 3]
        entries = plan[step - 1, _ENTRIES] if site == PRODUCT else bond * (bond if matrix else 1)
        size = _aligned(entries * bounds[step, -1] * (2 if steps[step, RUN] >= _LONG_RUN else 1))
        plan[step, _ENTRIES], plan[step, _STATE] = entries, tape
        slots, slot, tape = max(slots, steps[step, SLOT] + 1), max(slot, size), tape + size * taped
    for step in range(len(steps)):
        plan[step, _ADJOINT] = tape + steps[step, SLOT] * slot
        plan[step, _STATE] = plan[step, _STATE if taped else _ADJOINT]
    return slots, slot, tape, _aligned(max(operator, HALVES * matrix))


@jit
def contract(
    params: np.ndarray, shapes: np.ndarray, rule: int,
    steps: np.ndarray, middle: int, sources: np.ndarray, bounds: np.ndarray, leaves: np.ndarray,
    weights: np.ndarray, logs: np.ndarray, gradient: np.ndarray, memory: np.ndarray, again: bool,
) -> int:  # fmt: skip
    """Write log T(row) to `logs`, and add Σ weight · ∇ log T(row) to `gradient`.

    `params` and `shapes` are a `Layout`, the next five `Patterns`, and `memory` has the type of the
    cores. With no weights the gradient is skipped, but if there is room for one, the tape is kept
    for a call that comes `again`. A row whose value is not positive gets -inf, and no gradient.
    Returns 0, or without any work the size that `memory` needs.
    """
    matrix, rows, plan = rule == PURIFIED, len(logs), np.empty((len(steps), 3), np.int64)
    slots, slot, tape, operator = _plan(shapes, matrix, steps, bounds, len(gradient) > 0, plan)
    # The tape and the slots, then three operators, the real numbers and the picks.
    spare, picks = tape + slots * slot, max(rows, operator)
    reals, parts = spare + 3 * operator, memory.itemsize // 8
    by_node = (len(steps) + slots) * rows
    end = reals + by_node + slots * slot
    if len(memory) < end + 2 * picks:
        return end + 2 * picks
    numbers = memory.view(np.float64)
    lists = view(memory.view(np.uint32), 2 * parts * end, (4, picks))
    for k in range(picks):
        lists[0, k] = k
    room = Room(
        at(memory, spare), at(memory, spare + operator), at(memory, spare + 2 * operator),
        (at(lists[1], 0), at(lists[2], 0), at(lists[3], 0)), at(lists, 0),
    )  # fmt: skip
    walk = _Walk(
        shapes, matrix, steps, sources, bounds, plan, memory,
        view(numbers, parts * reals, (len(steps), rows)),
        view(numbers, parts * reals + len(steps) * rows, (slots, rows)),
        view(numbers, parts * reals + by_node, (slots, slot)), room,
    )  # fmt: skip
    if not again:
        _outward(walk, params.view(memory.dtype))
    _join(walk, middle, leaves, rule, weights, logs)
    if len(weights):
        _homeward(walk, params.view(memory.dtype), gradient.view(memory.dtype))
    return 0
