"""Normal forms of a chain: other cores for the same distribution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_lapack_funcs, svd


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


def stochastic(cores: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Non-negative cores rescaled to P(symbol, right | left); then Z = 1.

    A state from which no row can be completed is never entered, and its own row stays zero.
    """
    result, ahead = [], np.ones(1)
    for core in reversed(cores):
        weighted = core * ahead
        totals = weighted.sum(axis=(1, 2, 3))
        result.append(weighted / np.where(totals > 0, totals, 1)[:, None, None, None])
        ahead = totals / totals.max()
    return result[::-1]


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
