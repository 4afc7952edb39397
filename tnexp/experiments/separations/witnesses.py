"""Tensors that one family holds at a low rank and another provably cannot (the paper's Section 4).

The paper's main text gives the recipe but no entries, so these are constructions of the same
kind, not necessarily its own. docs/models.md argues the bounds.
"""

import math
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from tnexp.models.families import FAMILIES
from tnexp.models.network import TensorNetwork


class Witness(NamedTuple):
    """`exact` holds low-rank chains for the tensor, and `bounds` the least exact rank of rivals.

    A rival with no proven bound has None.
    """

    tensor: np.ndarray
    exact: Sequence[TensorNetwork]
    bounds: dict[str, int | None]


def _chain(
    name: str, left: Sequence[complex], matrices: Sequence[np.ndarray], right: Sequence[complex]
) -> TensorNetwork:
    """The chain left · M[x₁] ⋯ M[x_N] · right, from matrices with axes (symbol, left, right)."""
    cores = [np.array(m).transpose(1, 0, 2)[:, :, None] for m in matrices]
    cores[0] = np.tensordot(np.array(left), cores[0], 1)[None]
    cores[-1] = (cores[-1] @ np.array(right))[..., None]
    return TensorNetwork.of(FAMILIES[name], cores)


def _adder(name: str, weights: Sequence[complex], constant: float) -> TensorNetwork:
    """Rank 2, with product `constant` + Σ weight · bit."""
    return _chain(
        name, [1, 0], [np.array([np.eye(2), [[1, w], [0, 1]]]) for w in weights], [constant, 1]
    )


def _halves(bits: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The numbers x and y that the two halves of the bits spell, and each bit's worth."""
    x, y = np.indices((2**bits, 2**bits)).reshape(2, *[2] * (2 * bits))
    return x, y, [2**k for k in reversed(range(bits))]


def _antichain(rows: int) -> int:
    """The fewest elements that have `rows` subsets of which none contains another (Sperner)."""
    return next(r for r in count(1) if math.comb(r, r // 2) >= rows)


def _primes(limit: int) -> list[int]:
    return [p for p in range(2, limit) if all(p % q for q in range(2, p))]


def polygon(bits: int) -> Witness:
    """Proposition 4: the slack matrix of a regular polygon has real rank 3."""
    (x, y, worths), angle = _halves(bits), math.pi / 2**bits
    gap = (x - y) % 2**bits
    tensor = 2 * np.sin(gap * angle) * np.sin(np.maximum(gap - 1, 0) * angle)

    def turn(by: float) -> np.ndarray:
        cos, sin = math.cos(by), math.sin(by)
        return np.array([np.eye(3), [[1, 0, 0], [0, cos, sin], [0, -sin, cos]]])

    turns = [turn(2 * angle * sign * worth) for sign in (1, -1) for worth in worths]
    left = [math.cos(angle), math.cos(angle), -math.sin(angle)]
    bounds = {"mps_pos": _antichain(2**bits), "lps_complex": None}
    return Witness(tensor, [_chain("mps_real", left, turns, [1, -1, 0])], bounds)


def prime_sum(bits: int) -> Witness:
    """Proposition 5: 1 + x + y has non-negative rank 2."""
    x, y, worths = _halves(bits)
    return Witness(
        1.0 + x + y, [_adder("mps_pos", worths * 2, 1)], {"bm_real": len(_primes(2 ** (bits + 1)))}
    )


def distance(bits: int) -> Witness:
    """Proposition 6: (x - y)² has real Born rank 2."""
    x, y, worths = _halves(bits)
    exact = _adder("bm_real", [*worths, *(-worth for worth in worths)], 0)
    return Witness((x - y) ** 2.0, [exact], {"mps_pos": _antichain(2**bits)})


def prime_modulus(bits: int) -> Witness:
    """Proposition 7: a sum of two squares has complex Born rank 2."""
    roots = np.sqrt(np.array(_primes(10 * bits)[1 : bits + 1]) / 2)
    halves = np.indices([2] * (2 * bits)).reshape(2, bits, *[2] * (2 * bits))
    tensor = sum(np.tensordot(roots, half, 1) ** 2 for half in halves)
    return Witness(
        np.asarray(tensor), [_adder("bm_complex", [*roots, *(1j * roots)], 0)], {"bm_real": bits}
    )


def _pair(name: str, left: np.ndarray, right: np.ndarray) -> TensorNetwork:
    """Two sites from `left` (symbol, bond) and `right` (bond, symbol[, purification])."""
    return TensorNetwork.of(FAMILIES[name], [left[None, :, None], np.atleast_3d(right)[..., None]])


def _factored(name: str, matrix: np.ndarray, rank: int) -> TensorNetwork:
    left, values, right = np.linalg.svd(matrix)
    return _pair(name, left[:, :rank] * values[:rank], right[:rank])


def small_matrices() -> dict[str, Witness]:
    """Proposition 2: matrices that order the ranks in each possible way."""
    a, e = (
        np.array([np.roll(row, k) for k in range(len(row))], float)
        for row in ([0, 1, 1, 0], [0, 1, (1 + 5**0.5) / 2, 1, 0])
    )
    w, h = np.array([[1, 1], [1, 0], [0, 1]]), np.array([[1.0, 0, 1], [1, 1, 0]])
    b = w @ h
    spinors = np.array(
        [[1, 0], *([3**-0.5, (2 / 3) ** 0.5 * np.exp(2j * np.pi * k / 3)] for k in range(3))]
    )
    corners = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1.0]])
    planes = np.array([np.linalg.svd(corner[None])[2][1:] for corner in corners]).transpose(2, 0, 1)
    subsets = np.indices((2, 2, 2), float).reshape(3, -1)[:, 1:]
    found = {
        "A": (a, [_factored("bm_real", a, 3)], (4, 3, 3, 3, 3)),
        "B": (
            b,
            [_pair("mps_pos", w, h), _pair("bm_complex", w, h * [[1, 1, 1], [1j, 1, 1]])],
            (2, 3, 2, 2, 2),
        ),
        "C": (b**2, [_pair("bm_real", w, h)], (3, 2, 2, 2, 2)),
        "D": (
            1 - np.eye(4),
            [
                _pair("bm_complex", spinors, (spinors[:, ::-1] * [1, -1]).T),
                _pair("lps_real", corners, planes),
            ],
            (4, 4, 2, 3, 2),
        ),
        "E": (e, [_factored("mps_real", e, 3)], (5, 5, None, None, None)),
        "F": (subsets.T @ subsets, [_pair("mps_pos", subsets.T, subsets)], (3, 4, 4, 3, 3)),
    }
    rivals = ("mps_pos", "bm_real", "bm_complex", "lps_real", "lps_complex")
    return {
        name: Witness(tensor, exact, dict(zip(rivals, bounds, strict=True)))
        for name, (tensor, exact, bounds) in found.items()
    }


CHAINS: dict[str, Callable[[int], Witness]] = {
    "polygon": polygon,
    "prime_sum": prime_sum,
    "distance": distance,
    "prime_modulus": prime_modulus,
}
MATRICES = small_matrices()


def witness(name: str, size: int) -> Witness:
    return CHAINS[name](size) if name in CHAINS else MATRICES[name]
