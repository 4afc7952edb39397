"""Normal forms of a network: other cores for the same distribution."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import get_lapack_funcs, svd

from tnexp.contraction.jit import helper, jit
from tnexp.contraction.pointers import view


def right_canonical(cores: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Cores whose rows, over (symbol, purification, right), are orthonormal; then Σ |product|² = 1.

    A bond that is larger than the rest of the chain can fill shrinks.
    """
    factorise, expand = get_lapack_funcs(("geqrf", "orgqr"), (cores[0],))
    result, carry = [], np.ones((1, 1))
    for core in reversed(cores):
        left, size, slices, right = core.shape
        rows = (core.reshape(-1, right) @ carry).reshape(left, -1)
        reflectors, scalars = factorise(rows.T)[:2]
        basis = expand(reflectors[:, : len(scalars)], scalars)[0]
        carry = rows @ basis.conj()
        carry /= np.abs(carry).max()
        result.append(basis.T.reshape(len(scalars), size, slices, -1))
    return result[::-1]


def schmidt_form(cores: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Right-canonical cores whose left norm environments are diagonal, and those diagonals.

    The diagonal at a core's left bond holds the squared Schmidt values, largest first.
    """
    (diagonalise,) = get_lapack_funcs(("heev" if np.iscomplexobj(cores[0]) else "syev",), cores[:1])
    result, spectra, turn = [], [np.ones(1)], np.ones((1, 1))
    for core in right_canonical(cores):
        left, right = core.shape[0], core.shape[3]
        rows = turn @ core.reshape(left, -1)
        weighted = (np.sqrt(spectra[-1])[:, None] * rows).reshape(-1, right)
        values, vectors, _ = diagonalise(weighted.conj().T @ weighted)
        vectors = vectors[:, ::-1].copy()
        result.append((rows.reshape(-1, right) @ vectors).reshape(core.shape))
        spectra.append(np.abs(values[::-1]))
        turn = vectors.conj().T
    return result, spectra[:-1]


def _product(factors: Sequence[np.ndarray]) -> np.ndarray:
    """Of non-negative vectors, however many, scaled to a largest entry of 1."""
    if len(factors) < 2:
        return factors[0] / factors[0].max() if factors else np.ones(1)
    with np.errstate(divide="ignore"):
        logs = np.log(factors).sum(axis=0)
    return np.asarray(np.exp(logs - logs.max()))


@jit
def stochastic(params: np.ndarray, shapes: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Non-negative cores, in a `Layout`, rescaled to P(symbol, right | left); then Z = 1.

    The first is P(left, symbol, right). A state from which no row can be completed is never
    entered, and its own row stays zero.
    """
    result, widest = np.empty(len(params)), shapes[0, 0]
    for shape in shapes:
        widest = max(widest, shape[3])
    # For each bond, and last the root's: the log of the total weight below each state.
    logs = np.zeros((len(shapes) + 1, widest))
    for site in range(len(shapes) - 1, -1, -1):
        left, size, right = shapes[site, 0], shapes[site, 1], shapes[site, 3]
        old = view(params, shapes[site, 4], (left, size, right))
        new = view(result, shapes[site, 4], (left, size, right))
        below, parent = _shares(logs[site, :right]), logs[above[site], :left]
        for a in range(left):
            total = 0.0
            for x in range(size):
                for b in range(right):
                    total += old[a, x, b] * below[b]
            for x in range(size):
                for b in range(right):
                    new[a, x, b] = old[a, x, b] * below[b] / (total or 1.0)
            parent[a] += math.log(total)
    first, root = view(result, 0, (shapes[0, 0], shapes[0, 1] * shapes[0, 3])), _shares(parent)
    for a in range(len(first)):
        for k in range(first.shape[1]):
            first[a, k] *= root[a]
    return result


@helper
def _shares(logs: np.ndarray) -> np.ndarray:
    """Replace them by their softmax."""
    top, total = -np.inf, 0.0
    for log in logs:
        top = max(top, log)
    for k in range(len(logs)):
        logs[k] = math.exp(logs[k] - top) if top > -np.inf else 0.0
        total += logs[k]
    for k in range(len(logs)):
        logs[k] /= total or 1.0
    return logs


def balanced(
    cores: Sequence[np.ndarray], above: Sequence[int]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """What a tree has in place of `schmidt_form`: only a diagonal passes through a branch.

    Z becomes 1, and so does the diagonal of each core's right norm environment. Also returns the
    diagonals of the left ones.
    """
    result, lengths = list(cores), defaultdict[int, Any](list)
    below, sent, later = defaultdict[int, Any](lambda: np.ones((1, 1))), {}, {}
    for site, core in reversed(list(enumerate(cores))):
        core, later[site] = core * _product(lengths[site]), below[above[site]]
        if not site:
            core = core * _product(lengths[-1])[:, None, None, None]
        rows = core.reshape(len(core), -1)
        gram = (core.reshape(-1, core.shape[3]) @ below[site]).reshape(rows.shape) @ rows.conj().T
        length = np.sqrt(np.abs(gram.diagonal() if site else (gram * later[site]).sum()[None]))
        lengths[above[site]].append(length)
        length = np.where(length > 0, length, 1)
        result[site] = core / length[:, None, None, None]
        sent[site] = gram / length / length[:, None]
        below[above[site]] = later[site] * sent[site]
    seen, diagonals = {-1: np.ones((len(cores[0]),) * 2)}, []
    for site, core in enumerate(result):
        outside = seen[above[site]] * later[site]
        seen[above[site]] = seen[above[site]] * sent[site]
        diagonals.append(np.abs(outside.diagonal()))
        half = (outside.T @ core.reshape(len(core), -1)).reshape(-1, core.shape[3])
        seen[site] = half.T @ core.reshape(half.shape).conj()
    return result, diagonals


class Truncation(NamedTuple):
    """matrix ≈ left · diag(values) · right. `error` is the share of the squared norm left out."""

    left: np.ndarray
    values: np.ndarray
    right: np.ndarray
    error: float


def truncated_svd(matrix: np.ndarray, most: int, cutoff: float) -> Truncation:
    """Keep the fewest singular values, and at most `most`, whose `error` is within `cutoff`."""
    if not np.isfinite(matrix).all():
        raise np.linalg.LinAlgError("the matrix is not finite")
    try:
        left, values, right = svd(matrix, full_matrices=False, check_finite=False)
    except np.linalg.LinAlgError:  # the fast algorithm fails now and then on clustered values
        left, values, right = svd(matrix, full_matrices=False, lapack_driver="gesvd")
    tails = np.append(np.cumsum(values[::-1] ** 2)[::-1], 0) / (values @ values or 1)
    kept = min(most, max(1, int((tails[:-1] > cutoff).sum())))
    return Truncation(left[:, :kept], values[:kept], right[:kept], float(tails[kept]))
