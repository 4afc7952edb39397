"""Where the training of a shared chain begins."""

import math

import numpy as np

from tnexp.data.ragged import lengths_of
from tnexp.data.rows import MISSING, Rows
from tnexp.fitting.spec import Spec
from tnexp.models.families import Family
from tnexp.models.gauge import truncated_svd
from tnexp.models.network import TensorNetwork, padded
from tnexp.models.shared import SharedChain

# The noise on a parent's entries, as a share of their size.
_NOISE = 0.1
# The most sequences of one length that a Hankel matrix lists.
_HANKEL = 2**16


def _of_tables(family: Family, moving: np.ndarray, emitting: np.ndarray) -> TensorNetwork:
    """An HMM, from (state, next state) and (symbol, state), neither of which need add up to 1."""
    core = (moving / moving.sum(axis=1, keepdims=True))[:, None] * (emitting / emitting.sum(axis=0))
    ones = np.ones((len(core), 1, 1, 1))
    return SharedChain.of(family, [ones.T / len(core), core[:, :, None], ones])


def independent(family: Family, rank: int, shares: np.ndarray) -> TensorNetwork:
    """What smoothing pulls to. It is flatter than the `shares`, or rare symbols would pay twice."""
    return _of_tables(family, np.ones((rank, rank)), np.sqrt(shares)[:, None].repeat(rank, axis=1))


def fresh(spec: Spec, shares: np.ndarray, turn: int, rng: np.random.Generator) -> TensorNetwork:
    """By turns, states that stand for symbols, last, or are random. If squared, 1 with noise."""
    rank, size = spec.rank, len(shares)
    if spec.family.squared:
        core = np.eye(rank)[:, None, None] * np.sqrt(shares)[:, None, None]
        ends = np.ones((1, 1, spec.purification, rank))
        core = _noisy(spec, core.repeat(spec.purification, axis=2), (0.5, 2.0)[turn % 2], rng)
        return SharedChain.of(spec.family, [ends, core, ends.transpose(3, 1, 2, 0)])
    shapes = (0.5, 0.5) if turn % 3 == 2 else (4.0, 2.0)
    moving = rng.gamma(shapes[0], size=(rank, rank))
    emitting = rng.gamma(shapes[1], size=(size, rank))
    if turn % 3:
        moving += 16 * rank * np.eye(rank) * (turn % 3 == 1)
        return _of_tables(spec.family, moving, emitting * shares[:, None])
    # Each symbol gets a state, the commonest first, and further ones by its share.
    claims = shares[:, None] ** 0.5 / np.append(1e-9, np.arange(1, rank))
    own = np.arange(size)[:, None] == np.argsort(-claims, axis=None, kind="stable")[:rank] // rank
    return _of_tables(spec.family, moving, emitting * (shares[:, None] + own))


def spectral(spec: Spec, rows: Rows, rng: np.random.Generator) -> list[TensorNetwork]:
    """For a squared family and many short sequences, the start from the SVD of their Hankel matrix.

    Its entry for a prefix and a suffix is the root of their concatenation's count. That finds rules
    such as parity, towards which no gradient leads.
    """
    size, lengths = rows.sizes[0] - 2, lengths_of(rows)
    depth = int((math.log(_HANKEL, size) - 1) / 2) if size > 1 else 0
    short = (lengths <= 2 * depth + 1) & (rows.codes != MISSING).all(axis=1)
    if not (spec.family.squared and depth and short @ rows.weights > rows.total / 2):
        return []
    roots, sides = [], range(depth + 1)
    for length in range(2 * depth + 2):
        own = rows.take(short & (lengths == length))
        digits = own.codes[:, ::-1][:, :length]
        numbers = digits @ size ** np.arange(digits.shape[1])
        roots.append(np.sqrt(np.bincount(numbers, own.weights, size**length)))
    plain, stepped = (
        np.block(
            [
                [roots[i + j + k].reshape(size**i, -1, size**j).swapaxes(0, 1) for j in sides]
                for i in sides
            ]
        )
        for k in (0, 1)
    )
    left, values, right, _ = truncated_svd(plain[0], spec.rank, 1e-12)
    left, right = left / values.clip(1e-12) ** 0.5, right.T / values.clip(1e-12) ** 0.5
    core = (left.T @ stepped @ right).swapaxes(0, 1)[:, :, None]
    start = (plain[0, 0] @ right)[None, None, None]
    end = (plain[0, :, 0] @ left)[:, None, None, None]
    found = SharedChain.of(spec.family, [start, core, end])
    return [grown(spec, found, rng)] if all(each.any() for each in found.cores) else []


def _noisy(spec: Spec, core: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    parts = rng.normal(size=(*core.shape, 1 + spec.family.complex)).view(spec.family.dtype)
    sizes = np.sqrt((np.abs(core) ** 2).mean(axis=(0, 2, 3), keepdims=True))
    return np.asarray(core + share * sizes * parts[..., 0])


def grown(spec: Spec, parent: TensorNetwork, rng: np.random.Generator) -> TensorNetwork:
    """Nearly the parent's distribution. A squared family takes the roots of an HMM's entries."""
    if parent.family.nonnegative:  # its busiest states are split
        start, core, end = parent.cores
        busy = np.argsort(-core.sum(axis=(0, 1, 2)), kind="stable")
        states = np.resize(busy, spec.rank)
        copies = np.bincount(states)[states]
        cores = [start[..., states] / copies, core[states][..., states] / copies, end[states]]
        if spec.rank > parent.rank:
            cores[1] *= rng.gamma(4.0, size=(spec.rank, 1, 1, spec.rank))
            cores[1] /= cores[1].sum(axis=(1, 2, 3), keepdims=True)
        if spec.family.nonnegative:
            return SharedChain.of(spec.family, cores)
        cores = list(map(np.sqrt, cores))
    else:
        cores = parent.normal_form()[0]
    bonds, slices = (1, spec.rank, spec.rank, 1), spec.purification
    wider = (padded(c, (bonds[k], 1, slices, bonds[k + 1])) for k, c in enumerate(cores))
    return SharedChain.of(spec.family, [_noisy(spec, core, _NOISE, rng) for core in wider])
