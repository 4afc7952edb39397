"""How the dependence between two symbols decays with their distance, and its length.

Its strength is φ = √(χ² / n) of their joint table, which for two labels is |correlation|. Pairs are
pooled over all positions, and rare symbols are put together.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs

from tnexp.data.ragged import Sequences
from tnexp.models.shared import SharedChain
from tnexp.models.transfer import across, mirrored

# The greatest distance that is looked at, and the most positions and pairs that are pooled.
FARTHEST, _POSITIONS, _PAIRS = 1000, 256, 10**6
# A dependence is clear above this share of the strongest, and this many times what chance gives.
_LEAST, _CLEAR = 0.02, 10


def _strength(joint: np.ndarray) -> float:
    joint = joint / (joint.sum() or 1)
    expected = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return math.sqrt(((joint - expected)[expected > 0] ** 2 / expected[expected > 0]).sum())


def in_data(data: Sequences, groups: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """The strength at each distance, where the squares are less their mean by chance."""
    count, found = int(groups.max()) + 1, []
    codes = np.append(groups, count)[data.codes[:_PAIRS]]
    owners = data.owners(np.arange(len(codes)))
    for n in distances:
        pairs = (codes[:-n] * (count + 1) + codes[n:])[owners[:-n] == owners[n:]]
        joint = np.bincount(pairs, minlength=(count + 1) ** 2).reshape(count + 1, -1)[:-1, :-1]
        found.append(_strength(joint) ** 2 - (count - 1) ** 2 / (joint.sum() or 1))
    return np.sqrt(np.maximum(found, 0))


class Decay(NamedTuple):
    """A model's `strengths` at distances 1, 2, ..., which are clear down to the `floor`."""

    strengths: np.ndarray
    floor: float

    @classmethod
    def of(cls, chain: SharedChain, groups: np.ndarray, length: int, symbols: float) -> Decay:
        """In sequences of this `length`, for a model that has learnt from so many `symbols`."""
        squared, depth = chain.family.squared, min(length, _POSITIONS)
        before, after = chain.orbit(depth, from_start=True), chain.orbit(depth)
        right, core = after.environments[after.places(np.array(depth // 2))], chain.cores[1]
        lefts = np.array(before.environments)[before.places(np.arange(depth))]
        lefts = (lefts / (lefts * right).real.sum((1, 2), keepdims=True).clip(1e-300)).cumsum(0)
        parts = [core[:, groups == group] for group in range(groups.max() + 1)]
        seconds, strengths = np.array([across(part, right, squared) for part in parts]), []
        noise = math.sqrt((len(parts) - 1) / symbols)
        for n in range(1, min(length, FARTHEST + 1)):
            if n == 1 or length - n <= depth:
                left = lefts[min(length - n, depth) - 1]
                firsts = np.array([across(mirrored(part), left, squared) for part in parts])
            strengths.append(_strength(np.einsum("xab,yab->xy", firsts, seconds).real))
            if n >= 32 and max(strengths[n // 2 :]) < max(_LEAST * max(strengths), noise, 1e-9) / 4:
                break
            seconds = across(core, seconds, squared)
            seconds /= np.abs(seconds).max() or 1
        found, top = np.array(strengths), max(strengths, default=0.0)
        # Symbols that depend on their neighbours count for fewer.
        chance = noise * math.sqrt(1 + 2 * found @ found / max(1, len(parts) - 1))
        floor = min(max(_LEAST * top, _CLEAR * chance), top / 4)
        return cls(found, floor if top > max(3 * noise, 1e-9) else math.inf)

    @property
    def length(self) -> float:
        """The distance over which it falls by e, on the far half of those at which it is clear.

        That is the slowest mode that shows. It is 0 without a clear dependence, and infinite if
        that falls by less than 1%.
        """
        peaks = np.maximum.accumulate(self.strengths[::-1])[::-1]  # a dependence may oscillate
        if not (clear := int((peaks >= self.floor).sum())):
            return 0.0
        far = min(max(clear, 2), len(peaks)) - 1
        # It is gone beyond a plateau if only one distance matters, such as the fifth symbol back.
        far += far + 1 < len(peaks) and peaks[far] > 0.99 * peaks[far // 2]
        fall = math.log(peaks[far // 2] / max(peaks[far], 1e-300))
        return (far - far // 2) / fall if fall > 0.01 else math.inf


def slowest_mode(chain: SharedChain) -> float:
    """-1 / ln |λ₂ / λ₁| of the transfer operator, whether or not the symbols couple to that."""
    squared, core = chain.family.squared, chain.cores[1]
    shape = chain.rank, chain.rank if squared else 1
    if (size := math.prod(shape)) == 1:
        return 0.0
    if size <= 400:
        basis = np.eye(size).reshape(size, *shape)
        values = np.linalg.eigvals(across(core, basis, squared).reshape(size, size))
    else:
        operator = LinearOperator(
            (size, size), lambda v: across(core, v.reshape(shape), squared), dtype=core.dtype
        )
        try:
            values = eigs(operator, 4, v0=np.cos(np.arange(size)), return_eigenvectors=False)
        except ArpackNoConvergence:
            return math.nan
    second, first = np.sort(np.abs(values))[-2:]
    return math.inf if second >= first * (1 - 1e-12) else -1 / math.log(second / first + 1e-300)
