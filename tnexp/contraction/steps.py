"""One step across a core, for all nodes that share a site and a symbol, and its derivative.

    vector step    v' = Aᵀ v                  `mps_*`, `hmm`, and `bm_*` on complete rows
    matrix step    ρ' = Σ_t A_tᵀ ρ conj(A_t)    `lps_*`, and `bm_*` where a cell is summed out

The terms t are the purification index, and for a missing cell the symbol too.

All arithmetic is real. A complex number is a `part` axis of size 2, and A acts through the pair
(A, iA). A Hermitian ρ is kept as the real matrix R = Re ρ + Im ρ. Then (1 - i) ρ = R - i Rᵀ, and
R' is the real part of the step applied to that, which saves a quarter of the products.

    state      (entry, node); entry is (bond, part) for a vector, (bond, bond) for a matrix
    operator   (power of i, target bond, term, part, source bond)
    inputs     (source bond, part, second source bond or 1, node)

Nodes come last so that every loop and product runs along them, whatever the rank.
"""

import math

import numpy as np

from tnexp.contraction.blas import LEFT_T, PLAIN, RIGHT_T, matmul, view
from tnexp.contraction.jit import helper, plain


@helper
def load_operator(core: np.ndarray, sign: float, operator: np.ndarray) -> None:
    """Write (A, iA) for `core` (source, slice, target, part), conjugated if `sign` is -1.

    An operator with one term receives the sum of the slices.
    """
    parts, targets, terms, _, sources = operator.shape
    for k in range(core.shape[1]):
        term = min(k, terms - 1)
        for b in range(targets):
            if k > term:
                for a in range(sources):
                    operator[0, b, 0, 0, a] += core[a, k, b, 0]
            elif parts == 1:
                for a in range(sources):
                    operator[0, b, k, 0, a] = core[a, k, b, 0]
            else:
                for a in range(sources):
                    real, imag = core[a, k, b, 0], sign * core[a, k, b, 1]
                    operator[0, b, k, 0, a] = operator[1, b, k, 1, a] = real
                    operator[0, b, k, 1, a], operator[1, b, k, 0, a] = imag, -imag


@helper
def add_to_core(operator: np.ndarray, sign: float, factor: float, core: np.ndarray) -> None:
    """The transpose of `load_operator`: add `factor` times an operator's gradient to a core's."""
    parts, targets, terms, _, sources = operator.shape
    for k in range(core.shape[1]):
        t = min(k, terms - 1)
        for b in range(targets):
            if parts == 1:
                for a in range(sources):
                    core[a, k, b, 0] += factor * operator[0, b, t, 0, a]
            else:
                for a in range(sources):
                    core[a, k, b, 0] += operator[0, b, t, 0, a] + operator[1, b, t, 1, a]
                    core[a, k, b, 1] += sign * (operator[0, b, t, 1, a] - operator[1, b, t, 0, a])


@helper
def gather(state: np.ndarray, nodes: np.ndarray, matrix: bool, inputs: np.ndarray) -> None:
    """Copy the states of `nodes` into `inputs`; R becomes R - i Rᵀ."""
    bond, parts, second, count = inputs.shape
    for a in range(bond):
        for part in range(parts):
            for b in range(second):
                entry, sign = a * parts + part, 1.0
                if matrix:
                    entry, sign = (b * bond + a, -1.0) if part else (a * bond + b, 1.0)
                for n in range(count):
                    inputs[a, part, b, n] = sign * state[entry, nodes[n]]


@helper
def scatter(values: np.ndarray, nodes: np.ndarray, state: np.ndarray) -> None:
    """Add `values` (entry, n) to the states of `nodes`.

    Four entries go side by side, since each sum waits for the last wherever a node repeats.
    """
    entries, count = values.shape
    for first in range(0, entries - 3, 4):
        for n in range(count):
            node = nodes[n]
            for k in range(4):
                state[np.uint64(first + k), node] += values[np.uint64(first + k), n]
    for entry in range(entries - entries % 4, entries):
        for n in range(count):
            state[entry, nodes[n]] += values[entry, n]


@helper
def _each_row(factor: np.ndarray, transpose: int, stack: np.ndarray, out: np.ndarray) -> None:
    """out[a] = factor @ stack[a] for every a. For a single node that is one product."""
    rows, inner, count = stack.shape
    if count == 1:
        flat, flat_out = view(stack, 0, (rows, inner)), view(out, 0, (rows, out.shape[1]))
        matmul(flat, factor, flat_out, RIGHT_T if transpose == PLAIN else PLAIN, False)
    else:
        for a in range(rows):
            matmul(factor, stack[a], out[a], transpose, False)


@helper
def forward(
    operator: np.ndarray,
    inputs: np.ndarray,
    matrix: bool,
    scratch: np.ndarray,
    nodes: np.ndarray,
    state: np.ndarray,
) -> None:
    """Take the step, and write the result to `nodes` (consecutive) of `state`."""
    parts, target, terms, _, source = operator.shape
    second, count = inputs.shape[2:]
    rows, first = target * terms * parts, plain(nodes[0])
    acting = view(operator, 0, (parts, rows, source))
    flat = view(inputs, 0, (source, parts, second * count))
    half = view(scratch[0], 0, (rows, second * count))  # Aᵀ ρ
    for part in range(parts):
        out = half if matrix else state[:, first : first + count]
        matmul(acting[part], flat[:, part], out, PLAIN, part > 0)
    if matrix:
        inner = terms * parts * source
        whole = view(scratch[1], 0, (target, target, count))  # Re Aᵀ ρ conj(A)
        closing = view(operator, 0, (target, inner))
        _each_row(closing, PLAIN, view(half, 0, (target, inner, count)), whole)
        entries = view(whole, 0, (target * target, count))
        for entry in range(target * target):
            for n in range(count):
                state[entry, np.uint64(first + n)] = entries[entry, n]


@helper
def backward(
    operator: np.ndarray,
    inputs: np.ndarray,
    matrix: bool,
    scratch: np.ndarray,
    nodes: np.ndarray,
    adjoint: np.ndarray,
) -> np.ndarray:
    """Pull `adjoint`, the gradient at the step's result, back through the step.

    Returns the gradient at the inputs, (entry, node), and overwrites `operator` with its own
    gradient. For the matrix step that is the gradient through the first of the two factors.
    """
    parts, target, terms, _, source = operator.shape
    second, count = inputs.shape[2:]
    rows, first = target * terms * parts, plain(nodes[0])
    acting = view(operator, 0, (parts, rows, source))
    flat = view(inputs, 0, (source, parts, second * count))
    if matrix:
        inner = terms * parts * source
        gather(adjoint, nodes, matrix, view(scratch[1], 0, (target, parts, target, count)))
        _each_row(
            view(operator, 0, (parts * target, inner)),
            LEFT_T,
            view(scratch[1], 0, (target, parts * target, count)),
            view(scratch[0], 0, (target, inner, count)),
        )
    half = view(scratch[0], 0, (rows, second * count))  # Γ Aᵀ
    pulled = half if matrix else adjoint[:, first : first + count]
    kept = 1 if matrix else parts  # of conj(A) Γ Aᵀ, only the real part is needed
    result = view(scratch[1], 0, (source, kept, second * count))
    for part in range(parts):
        if part < kept:
            matmul(acting[part], pulled, result[:, part], LEFT_T, False)
        matmul(pulled, flat[:, part], acting[part], RIGHT_T, False)
    return view(result, 0, (source * kept * second, count))


@helper
def partner(entry: int, entries: int, parts: int, matrix: bool) -> int:
    """The entry of a state that holds the rest of this one's complex number."""
    bond = int(math.sqrt(entries))
    return entry if parts == 1 else entry % bond * bond + entry // bond if matrix else entry ^ 1


@helper
def multiply(
    a: np.ndarray, b: np.ndarray, sign: float, parts: int, matrix: bool, out: np.ndarray
) -> None:
    """The elementwise product of two states, with `b` conjugated if `sign` is -1.

    That conjugate product also pulls a gradient back to one factor.
    """
    entries, count = out.shape
    for k in range(entries):
        # b = s + i t at this entry, and i a is found at another.
        other = partner(k, entries, parts, matrix)
        for n in range(count):
            if parts == 1:
                out[k, n] = a[k, n] * b[k, n]
            elif matrix:
                s, t = (b[k, n] + b[other, n]) / 2, (b[k, n] - b[other, n]) / 2
                out[k, n] = s * a[k, n] + sign * t * a[other, n]
            else:
                s, t = b[k & ~1, n], b[k | 1, n] if k % 2 else -b[k | 1, n]
                out[k, n] = s * a[k, n] + sign * t * a[other, n]
