"""The log value of every row in a pair of trees, and its gradient.

Walk each tree from its root to the cut, join the two leaves of each row, and walk back. The suffix
tree takes the same steps with each core's conjugate transpose. The way out leaves its operators
and inputs on a tape for the way back.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tnexp.contraction.blas import view
from tnexp.contraction.jit import helper, inlined, jit, plain
from tnexp.contraction.steps import add_to_core, backward, forward, gather, load_operator, scatter

# A row's value: the product of its matrices, its squared modulus, or that summed over terms.
LINEAR, SQUARED, PURIFIED = 0, 1, 2
# A state whose size leaves this range is rescaled, and its log scale takes the difference.
_SMALL, _LARGE = 1e-30, 1e30


class _Walk(NamedTuple):
    """What both directions share. `marks` (site, symbol) is where a step's record starts."""

    shapes: np.ndarray
    parts: int
    matrix: bool
    cut: int
    parents: np.ndarray
    bounds: np.ndarray
    marks: np.ndarray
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
    symbols, purification = shape[1], shape[2]
    return (
        (symbol * purification, purification) if symbol < symbols else (0, symbols * purification)
    )


@helper
def _operands(walk: _Walk, params: np.ndarray, site: int, symbol: int) -> Any:
    """Views of one step's core (in the direction of travel), operator and inputs."""
    shape, parts = walk.shapes[site], walk.parts
    first, slices = _slices(shape, symbol)
    source, target = shape[0], shape[3]
    between = 8 * parts * target
    down, across = between * shape[1] * shape[2], 8 * parts
    memory = view(params, shape[4] + first * target * parts, (1,))
    if site >= walk.cut:
        source, target, down, across = target, source, across, down
    core = as_strided(memory, (source, slices, target, parts), (down, between, across, 8))
    terms, second = (slices, source) if walk.matrix else (1, 1)
    count = walk.bounds[site, symbol + 1] - walk.bounds[site, symbol]
    mark = walk.marks[site, symbol]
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


@helper
def _ascend(walk: _Walk, params: np.ndarray, side: int, room: np.ndarray) -> Any:
    """Walk from one root to the cut. Returns the leaves' states and log scales."""
    sites = len(walk.shapes)
    state = _zeros(room[0], _entries(plain(1), walk.parts, walk.matrix), plain(1))
    scales = room[2]
    state[0, 0], scales[0] = 1.0, 0.0
    for depth in range(sites - walk.cut if side else walk.cut):
        site, spare = sites - 1 - depth if side else depth, 1 - depth % 2
        bounds, parents = walk.bounds[site], walk.parents[site]
        entries = _entries(walk.shapes[site, 0 if side else 3], walk.parts, walk.matrix)
        new, new_scales = view(room[spare], 0, (entries, bounds[-1])), room[2 + spare]
        for symbol in range(walk.shapes[site, 1] + 1):
            start, count = bounds[symbol], bounds[symbol + 1] - bounds[symbol]
            if count:
                core, operator, inputs = _operands(walk, params, site, symbol)
                load_operator(core, -1.0 if side else 1.0, operator)
                gather(state, view(parents, start, (count,)), walk.matrix, inputs)
                nodes = view(walk.counting, start, (count,))
                forward(operator, inputs, walk.matrix, walk.scratch, nodes, new)
        for n in range(bounds[-1]):
            new_scales[n] = scales[parents[n]]
        _rescale(new, walk.factors[site], new_scales)
        state, scales = new, new_scales
    return state, scales


@helper
def _descend(
    walk: _Walk, gradient: np.ndarray, side: int, room: np.ndarray, at_leaves: np.ndarray
) -> None:
    """Carry the gradient at the leaves, (leaf, entry), back to the root, adding to `gradient`."""
    sites = len(walk.shapes)
    adjoint = view(room[0], 0, (at_leaves.shape[1], at_leaves.shape[0]))
    for entry in range(adjoint.shape[0]):
        for n in range(adjoint.shape[1]):
            adjoint[entry, n] = at_leaves[n, entry]
    depths = sites - walk.cut if side else walk.cut
    for back in range(depths):
        site = walk.cut + back if side else walk.cut - 1 - back
        bounds, factors = walk.bounds[site], walk.factors[site]
        for n in range(bounds[-1]):
            if factors[n] != 1.0:
                for entry in range(adjoint.shape[0]):
                    adjoint[entry, n] /= factors[n]
        entries = _entries(walk.shapes[site, 3 if side else 0], walk.parts, walk.matrix)
        above = 1 if back == depths - 1 else walk.bounds[site + 1 if side else site - 1, -1]
        new = _zeros(room[1 - back % 2], entries, above)
        for symbol in range(walk.shapes[site, 1] + 1):
            start, count = bounds[symbol], bounds[symbol + 1] - bounds[symbol]
            if count:
                core, operator, inputs = _operands(walk, gradient, site, symbol)
                nodes = view(walk.counting, start, (count,))
                pulled = backward(operator, inputs, walk.matrix, walk.scratch, nodes, adjoint)
                scatter(pulled, view(walk.parents[site], start, (count,)), new)
                # A real matrix step's two factors contribute equally. For a complex one, the
                # factor |1 - i|² has already counted both.
                add_to_core(operator, -1.0 if side else 1.0, 2.0 if walk.matrix else 1.0, core)
        adjoint = new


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
def _plan_tape(
    shapes: np.ndarray, parts: int, matrix: bool, cut: int, bounds: np.ndarray, marks: np.ndarray
) -> tuple[int, int, int]:
    """Fill `marks`. Returns the sizes of the tape, the largest level and one step's scratch."""
    tape, level, scratch = 0, 2 * parts, 0
    for site in range(len(shapes)):
        left, right = shapes[site, 0], shapes[site, 3]
        source, bond = left if site < cut else right, max(left, right)
        level = max(level, parts * bounds[site, -1] * _entries(bond, parts, matrix))
        for symbol in range(shapes[site, 1] + 1):
            count = bounds[site, symbol + 1] - bounds[site, symbol]
            if count:
                terms = _slices(shapes[site], symbol)[1] if matrix else 1
                marks[site, symbol] = tape
                tape += parts * parts * left * right * terms
                tape += parts * source * (source if matrix else 1) * count
                scratch = max(scratch, parts * terms * _entries(bond, parts, matrix) * count)
        level = max(level, parts * _entries(bond, parts, matrix) * bounds[max(site - 1, 0), -1])
    return tape, level, scratch


@jit
def contract(
    params: np.ndarray, shapes: np.ndarray, parts: int, rule: int,
    cut: int, parents: np.ndarray, bounds: np.ndarray, leaves: np.ndarray,
    weights: np.ndarray, logs: np.ndarray, gradient: np.ndarray,
) -> None:  # fmt: skip
    """Write log T(row) to `logs`, and add Σ weight · ∇ log T(row) to `gradient`.

    `params`, `shapes` and `parts` are a `Layout`, and the next four a `Trees`. With no weights
    the gradient is skipped. A row whose value is not positive gets -inf, and no gradient.
    """
    matrix, (sites, rows) = rule == PURIFIED, parents.shape
    marks = np.empty(bounds.shape, np.int64)
    counting = np.empty(rows, np.uint32)
    for n in range(rows):
        counting[n] = n
    tape, level, scratch = _plan_tape(shapes, parts, matrix, cut, bounds, marks)
    # One allocation, which the allocator hands back from call to call without page faults.
    memory = np.empty(12 * level + 2 * scratch + sites * rows + tape)
    room = view(memory, 0, (2, 6, level))
    rest = 12 * level + 2 * scratch
    walk = _Walk(
        shapes, parts, matrix, cut, parents, bounds, marks,
        view(memory, rest + sites * rows, (tape,)), view(memory, rest, (sites, rows)),
        view(memory, 12 * level, (2, scratch)), counting,
    )  # fmt: skip
    prefix, suffix = plain(0), plain(1)
    left, left_scales = _ascend(walk, params, prefix, room[0])
    right, right_scales = _ascend(walk, params, suffix, room[1])
    turns = 1 if matrix else parts
    states = _by_leaf(left, turns, -1.0, room[0, 4]), _by_leaf(right, turns, 1.0, room[1, 4])
    adjoints = (
        _zeros(room[0, 5], left.shape[1], left.shape[0]),
        _zeros(room[1, 5], right.shape[1], right.shape[0]),
    )
    _join(states, (left_scales, right_scales), leaves, rule == SQUARED, weights, logs, adjoints)
    if len(weights):
        _descend(walk, gradient, prefix, room[0], adjoints[0])
        _descend(walk, gradient, suffix, room[1], adjoints[1])
    memory[0] = 0.0  # views do not own their memory, so this keeps it alive up to here
