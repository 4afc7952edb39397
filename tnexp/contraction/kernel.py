"""The log value of every row, and its gradient.

Take the steps of both walks, join the two leaves of each row, and take the steps back. The way out
leaves its operators and inputs on a tape for the way back.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tnexp.contraction.blas import view
from tnexp.contraction.jit import helper, inlined, jit, plain
from tnexp.contraction.schedule import FIRST, OPEN, PRODUCT, RUN, SIDE, SITE, SLOT, START, UPWARD
from tnexp.contraction.steps import (
    add_to_core,
    backward,
    forward,
    gather,
    load_operator,
    multiply,
    partner,
    scatter,
)

# A row's value: the product of its matrices, its squared modulus, or that summed over terms.
LINEAR, SQUARED, PURIFIED = 0, 1, 2
# A state whose size leaves this range is rescaled, and its log scale takes the difference.
_SMALL, _LARGE = 1e-30, 1e30
# From this many products in a row on, each entry has its own scale. In a star, a class may fall
# further behind than a float can hold, and then catch up.
_LONG_RUN = 12


class _Walk(NamedTuple):
    """What both directions share.

    marks    (step, symbol): where that record starts on the tape
    entries  (step): the numbers in each of its nodes
    room     (slot, number): the state of a step, and on the way back its gradient
    shifts   (slot, number): in a long run of products, the log scale of each entry
    """

    shapes: np.ndarray
    parts: int
    matrix: bool
    steps: np.ndarray
    sources: np.ndarray
    bounds: np.ndarray
    marks: np.ndarray
    entries: np.ndarray
    room: np.ndarray
    shifts: np.ndarray
    tape: np.ndarray
    factors: np.ndarray
    scratch: np.ndarray
    counting: np.ndarray


@helper
def _entries(bond: int, parts: int, matrix: bool) -> int:
    return bond * bond if matrix else bond * parts


@helper
def _slices(shape: np.ndarray, symbol: int) -> tuple[int, int]:
    """The first and the number of a core's (symbol, purification) slices that a symbol takes."""
    symbols, terms = shape[1], shape[2]
    return (symbol * terms, terms) if symbol < symbols else (0, symbols * terms)


@helper
def _operands(walk: _Walk, params: np.ndarray, step: int, symbol: int) -> Any:
    """Views of one step's core (in the direction of travel), operator and inputs."""
    shape, parts = walk.shapes[walk.steps[step, SITE]], walk.parts
    first, slices = _slices(shape, symbol)
    source, target = shape[0], shape[3]
    between = 8 * parts * target
    down, across = between * shape[1] * shape[2], 8 * parts
    memory = view(params, shape[4] + first * target * parts, (1,))
    if walk.steps[step, UPWARD]:
        source, target, down, across = target, source, across, down
    core = as_strided(memory, (source, slices, target, parts), (down, between, across, 8))
    terms, second = (slices, source) if walk.matrix else (1, 1)
    count = walk.bounds[step, symbol + 1] - walk.bounds[step, symbol]
    mark = walk.marks[step, symbol]
    operator = view(walk.tape, mark, (parts, target, terms, parts, source))
    return core, operator, view(walk.tape, mark + operator.size, (source, parts, second, count))


@helper
def _rescale(state: np.ndarray, factors: np.ndarray, scales: np.ndarray) -> None:
    """Bring each node's state into range, noting the factor and adding its log to `scales`."""
    entries, count = state.shape
    for n in range(count):
        factors[n] = 0.0
    for entry in range(entries):
        for n in range(count):
            factors[n] += abs(state[entry, n])
    for n in range(count):
        size, factors[n] = factors[n], 1.0
        if size > _LARGE or 0.0 < size < _SMALL:
            factors[n] = size
            scales[n] += math.log(size)
            for entry in range(entries):
                state[entry, n] /= size


@helper
def _zeros(memory: np.ndarray, rows: int, columns: int) -> np.ndarray:
    for k in range(rows * columns):
        memory[k] = 0.0
    return view(memory, 0, (rows, columns))


@inlined
def _state(walk: _Walk, step: int) -> np.ndarray:
    return view(walk.room[walk.steps[step, SLOT]], 0, (walk.entries[step], walk.bounds[step, -1]))


@helper
def _shift(walk: _Walk, step: int, factors: np.ndarray, scales: np.ndarray) -> None:
    """Keep each entry of a product in range, and at the end of the run return to one scale.

    The two `factors` on the tape are scaled too, which is all that the way back needs.
    """
    fields, new, sources = walk.steps[step], _state(walk, step), walk.sources[step, 0]
    before, (entries, total) = step - fields[FIRST], new.shape
    old = view(walk.shifts[walk.steps[before, SLOT]], 0, (entries, walk.bounds[before, -1]))
    logs, sizes = view(walk.shifts[fields[SLOT]], 0, new.shape), view(walk.scratch, 0, new.shape)
    for entry in range(entries):
        other = partner(entry, entries, walk.parts, walk.matrix)
        for n in range(total):
            logs[entry, n] = old[entry, sources[n]] if fields[RUN] > _LONG_RUN else 0.0
            sizes[entry, n] = abs(new[entry, n]) + abs(new[other, n])
    for n in range(total):
        top = -np.inf
        for entry in range(0 if fields[OPEN] else entries):
            top = max(top, logs[entry, n] + math.log(sizes[entry, n]))
        scales[n] += top if top > -np.inf else 0.0
        for entry in range(entries):
            size = sizes[entry, n]
            if size > 1e-300 and not (fields[OPEN] and _SMALL < size < _LARGE):
                factor = 1 / size if fields[OPEN] else math.exp(logs[entry, n] - top)
                logs[entry, n] += math.log(size)
                new[entry, n] *= factor
                factors[0, entry, n] *= factor
                factors[1, entry, n] *= factor
            elif size <= 1e-300:
                new[entry, n] = factors[0, entry, n] = factors[1, entry, n] = 0.0


@helper
def _outward(walk: _Walk, params: np.ndarray, scales: np.ndarray) -> None:
    """Take every step. `scales` (slot, node) receives the log scales of the states."""
    for step in range(len(walk.steps)):
        fields, bounds, new = walk.steps[step], walk.bounds[step], _state(walk, step)
        site, (entries, total), new_scales = fields[SITE], new.shape, scales[fields[SLOT]]
        for n in range(total):
            new_scales[n] = 0.0
        if site == START:
            for entry in range(entries):
                new[entry, 0] = walk.matrix or entry % walk.parts == 0
            continue
        for k in range(2 if site == PRODUCT else 1):
            old_scales = scales[walk.steps[step - fields[FIRST + k], SLOT]]
            for n in range(total):
                new_scales[n] += old_scales[walk.sources[step, k, n]]
        if site == PRODUCT:
            factors = view(walk.tape, walk.marks[step, 0], (2, entries, total))
            for k in range(2):
                state, nodes = _state(walk, step - fields[FIRST + k]), walk.sources[step, k]
                gather(state, nodes, plain(0) > 0, view(factors[k], 0, (entries, 1, 1, total)))
            multiply(factors[0], factors[1], 1.0, walk.parts, walk.matrix, new)
            if fields[RUN] >= _LONG_RUN:
                _shift(walk, step, factors, new_scales)
        else:
            state = _state(walk, step - fields[FIRST])
            for symbol in range(walk.shapes[site, 1] + 1):
                start, count = bounds[symbol], bounds[symbol + 1] - bounds[symbol]
                if count:
                    core, operator, inputs = _operands(walk, params, step, symbol)
                    load_operator(core, -1.0 if fields[SIDE] else 1.0, operator)
                    gather(state, view(walk.sources[step], start, (count,)), walk.matrix, inputs)
                    nodes = view(walk.counting, start, (count,))
                    forward(operator, inputs, walk.matrix, walk.scratch, nodes, new)
        _rescale(new, walk.factors[step], new_scales)


@inlined
def _cleared(walk: _Walk, step: int) -> np.ndarray:
    return _zeros(walk.room[walk.steps[step, SLOT]], walk.entries[step], walk.bounds[step, -1])


@helper
def _homeward(walk: _Walk, gradient: np.ndarray) -> None:
    """Carry the gradients at the ends of the walks back to their starts, adding to `gradient`."""
    for step in range(len(walk.steps) - 1, -1, -1):
        fields, bounds, adjoint = walk.steps[step], walk.bounds[step], _state(walk, step)
        site, (entries, total), sizes = fields[SITE], adjoint.shape, walk.factors[step]
        if site == START:
            continue
        for n in range(total):
            if sizes[n] != 1.0:
                for entry in range(entries):
                    adjoint[entry, n] /= sizes[n]
        if site == PRODUCT:
            factors = view(walk.tape, walk.marks[step, 0], (2, entries, total))
            pulled = view(walk.scratch, 0, (entries, total))
            for k in range(2):
                multiply(adjoint, factors[1 - k], -1.0, walk.parts, walk.matrix, pulled)
                scatter(pulled, walk.sources[step, k], _cleared(walk, step - fields[FIRST + k]))
            continue
        new = _cleared(walk, step - fields[FIRST])
        for symbol in range(walk.shapes[site, 1] + 1):
            start, count = bounds[symbol], bounds[symbol + 1] - bounds[symbol]
            if count:
                core, operator, inputs = _operands(walk, gradient, step, symbol)
                nodes = view(walk.counting, start, (count,))
                pulled = backward(operator, inputs, walk.matrix, walk.scratch, nodes, adjoint)
                scatter(pulled, view(walk.sources[step], start, (count,)), new)
                # A real matrix step's two factors contribute equally. For a complex one, the
                # factor |1 - i|² has already counted both.
                sign = -1.0 if fields[SIDE] else 1.0
                add_to_core(operator, sign, 2.0 if walk.matrix else 1.0, core)


@helper
def _by_leaf(state: np.ndarray, parts: int, sign: float, memory: np.ndarray) -> np.ndarray:
    """The leaves as (part, leaf, entry): each state, and if complex also ±i times it."""
    entries, count = state.shape
    out = view(memory, 0, (parts, count, entries))
    for entry in range(entries):
        for n in range(count):
            out[0, n, entry] = state[entry, n]
            if parts == 2:
                out[1, n, entry ^ 1] = (-sign if entry % 2 else sign) * state[entry, n]
    return out


@inlined
def _join(
    states: Any, scales: Any, leaves: np.ndarray, squared: bool, weights: np.ndarray,
    logs: np.ndarray, adjoints: Any,
) -> None:  # fmt: skip
    """Write each row's log value, and add its weighted gradient to its two leaves' adjoints."""
    left, right = states
    d_left, d_right = adjoints
    parts, _, entries = left.shape
    for row in range(len(logs)):
        a, b = leaves[0, row], leaves[1, row]
        real = imag = 0.0
        for k in range(entries):
            real += left[0, a, k] * right[0, b, k]
        for k in range(entries if parts == 2 else 0):
            imag += left[0, a, k] * right[1, b, k]
        value = real * real + imag * imag if squared else real
        if value <= 0.0:
            logs[row] = -np.inf
            continue
        logs[row] = math.log(value) + (2 if squared else 1) * (scales[0][a] + scales[1][b])
        for part in range(parts if len(weights) else 0):
            slope = weights[row] / value * (2 * (imag if part else real) if squared else 1.0)
            for k in range(entries):
                d_left[a, k] += slope * right[part, b, k]
            for k in range(entries):
                d_right[b, k] += slope * left[part, a, k]


@helper
def _plan(
    shapes: np.ndarray, parts: int, matrix: bool, steps: np.ndarray, bounds: np.ndarray,
    taped: bool, marks: np.ndarray, entries: np.ndarray,
) -> tuple[int, int, int]:  # fmt: skip
    """Fill `marks` and `entries`. Returns the sizes of the tape, a slot and one step's scratch.

    Unless `taped`, each record overwrites the last.
    """
    mark = tape = slot = scratch = widest = 0
    for shape in shapes:
        widest = max(widest, shape[0], shape[3])
    for step in range(len(steps)):
        site, total = steps[step, SITE], bounds[step, -1]
        if site == START:
            entries[step] = _entries(widest, parts, matrix)
        elif site == PRODUCT:
            entries[step], marks[step, 0] = entries[step - 1], mark
            tape = max(tape, mark + 2 * entries[step] * total)
            mark, scratch = tape if taped else 0, max(scratch, entries[step] * total)
        else:
            left, right = shapes[site, 0], shapes[site, 3]
            source, target = (right, left) if steps[step, UPWARD] else (left, right)
            entries[step] = _entries(target, parts, matrix)
            for symbol in range(shapes[site, 1] + 1):
                count = bounds[step, symbol + 1] - bounds[step, symbol]
                if count:
                    terms = _slices(shapes[site], symbol)[1] if matrix else 1
                    inputs = parts * source * (source if matrix else 1) * count
                    marks[step, symbol] = mark
                    tape = max(tape, mark + parts * parts * left * right * terms + inputs)
                    wide = _entries(max(left, right), parts, matrix)
                    mark, scratch = tape if taped else 0, max(scratch, parts * terms * wide * count)
        slot = max(slot, entries[step] * total)
    return tape, slot, scratch


@jit
def contract(
    params: np.ndarray, shapes: np.ndarray, parts: int, rule: int,
    steps: np.ndarray, middle: int, sources: np.ndarray, bounds: np.ndarray, leaves: np.ndarray,
    weights: np.ndarray, logs: np.ndarray, gradient: np.ndarray, memory: np.ndarray,
) -> int:  # fmt: skip
    """Write log T(row) to `logs`, and add Σ weight · ∇ log T(row) to `gradient`.

    `params`, `shapes` and `parts` are a `Layout`, and the next five `Patterns`. With no weights
    the gradient is skipped. A row whose value is not positive gets -inf, and no gradient.
    Returns 0, or without any work the size that `memory` needs.
    """
    matrix, rows, last, slots = rule == PURIFIED, len(logs), len(steps) - 1, 0
    marks, entries = np.empty(bounds.shape, np.int64), np.empty(len(steps), np.int64)
    counting = np.empty(rows, np.uint32)
    for n in range(rows):
        counting[n] = n
    for fields in steps:
        slots = max(slots, fields[SLOT] + 1)
    taped = len(weights) > 0
    tape, slot, scratch = _plan(shapes, parts, matrix, steps, bounds, taped, marks, entries)
    by_node = (2 * slots + 6) * slot
    rest = by_node + (slots + len(steps)) * rows
    if len(memory) < rest + 2 * scratch + tape:
        return rest + 2 * scratch + tape
    room, scales = view(memory, 0, (slots + 6, slot)), view(memory, by_node, (slots, rows))
    walk = _Walk(
        shapes, parts, matrix, steps, sources, bounds, marks, entries, room,
        view(memory, (slots + 6) * slot, (slots, slot)),
        view(memory, rest + 2 * scratch, (tape,)),
        view(memory, by_node + slots * rows, (len(steps), rows)),
        view(memory, rest, (2, scratch)), counting,
    )  # fmt: skip
    _outward(walk, params, scales)
    # A walk that is only its start has more ones than the bond needs.
    shared, turns = min(entries[middle], entries[last]), 1 if matrix else parts
    ends = _state(walk, middle)[:shared], _state(walk, last)[:shared]
    states = _by_leaf(ends[0], turns, -1.0, room[-6]), _by_leaf(ends[1], turns, 1.0, room[-4])
    lefts, rights = ends[0].shape[1], ends[1].shape[1]
    adjoints = _zeros(room[-2], lefts, shared), _zeros(room[-1], rights, shared)
    at_ends = scales[steps[middle, SLOT]], scales[steps[last, SLOT]]
    _join(states, at_ends, leaves, rule == SQUARED, weights, logs, adjoints)
    if taped:
        for side in range(2):
            for entry in range(shared):
                for n in range(len(adjoints[side])):
                    ends[side][entry, n] = adjoints[side][n, entry]
        _homeward(walk, gradient)
    return 0
