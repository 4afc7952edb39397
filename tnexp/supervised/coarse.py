"""Coarse-graining without labels (Stoudenmire, arXiv:1801.00315), and the top tensor above it.

Each layer maps two neighbouring sites to one: their outer product, on its leading principal axes.
Every vector is kept at length 1, so the other sites weigh each sample alike.
Arrays are (site, entry, row).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tnexp.contraction.threads import spread
from tnexp.supervised.chain import outer
from tnexp.supervised.descent import Backward, Network
from tnexp.supervised.features import Shape, paired, pairings

# A node's axes come from at most this many rows, and this many numbers.
_ROWS, _NUMBERS = 10_000, 2**26
_CHUNK = 256


def _outer(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    found = first[..., :, None, :] * second[..., None, :, :]
    return np.asarray(found.reshape(*first.shape[:-2], -1, found.shape[-1]))


def _unit(sites: np.ndarray) -> np.ndarray:
    return np.asarray(
        sites / np.sqrt(np.einsum("...an,...an->...n", sites, sites) + 1e-30)[..., None, :]
    )


def _axes(vectors: np.ndarray, most: int, cutoff: float) -> np.ndarray:
    """(axis, entry) for `vectors` (entry, n). The `cutoff` is a share of all but the first axis."""
    if len(vectors) <= 8 * most:
        values, axes = np.linalg.eigh((vectors @ vectors.T).astype(float))
        values, axes = values[::-1][:most], axes.T[::-1][:most]
    else:
        from sklearn.utils.extmath import randomized_svd

        axes, roots, _ = randomized_svd(vectors, most, n_iter=2, random_state=0)
        values, axes = roots.astype(float) ** 2, axes.T
    lost = float(np.einsum("an,an->n", vectors, vectors).sum(dtype=float)) - values.cumsum()
    axes = axes[: 1 + (lost[:-1] > max(cutoff * lost[0], 1e-6 * values[0])).sum()]
    return np.asarray(axes * np.where(axes @ vectors.sum(axis=1) < 0, -1, 1)[:, None], np.float32)


class _Prior(NamedTuple):
    """A linear classifier as a state, seen from each site: `vectors` ⊗ the rest.

    Its first column is the site without any pixel, and the others each class's weights there.
    """

    vectors: np.ndarray

    def joined(self, pairs: np.ndarray) -> np.ndarray:
        """(node, entry, 1 + class)."""
        first, second = paired(self.vectors, pairs)
        first[pairs[0] < 0, :, 1:] = second[pairs[1] < 0, :, 1:] = 0
        found = _outer(first, second[..., :1]) + _outer(first[..., :1], second)
        found[..., 0] /= 2
        return found


@dataclass(frozen=True, eq=False)
class Coarse(Network):
    """For each layer, isometries (node, axis, entry), padded with zeros. A leaf is (1, gain · u).

    Its "scores" are the remaining sites' vectors, one after another.
    """

    NAME = "coarse"
    shape: Shape
    gain: float

    @classmethod
    def fit(
        cls, u: np.ndarray, shape: Shape, layers: int | None, rank: int, cutoff: float,
        weights: np.ndarray | None, share: float, rng: np.random.Generator,
    ) -> Coarse:  # fmt: skip
        """`share` of each covariance comes from a classifier's `weights` (feature, class)."""
        u = u[np.sort(rng.permutation(len(u))[:_ROWS])]
        # The overlap of two samples is then about 1 / e, as with a Gaussian kernel's usual width.
        found = cls([], shape, 1 / math.sqrt(u.var(axis=0, dtype=float).sum() or 1))
        sites, prior = found._leaves(u), None
        if weights is not None:
            prior = _Prior(np.zeros((len(weights), 2, 1 + weights.shape[1]), np.float32))
            prior.vectors[:, 0, 0] = 1
            prior.vectors[:, 1, 1:] = weights / (np.linalg.norm(weights) or 1)
        for pairs in pairings(shape)[:-1][:layers]:
            (first, second), width = paired(sites, pairs), sites.shape[1]
            known = (
                prior.joined(pairs) if prior else np.zeros((len(first), width**2, 0), np.float32)
            )
            count = min(len(u), max(4 * rank, _NUMBERS // width**2))

            def axes(
                k: int, a: Any = first, b: Any = second, known: Any = known, n: int = count
            ) -> np.ndarray:
                seen = _outer(a[k, :, :n], b[k, :, :n]) * np.float32(math.sqrt((1 - share) / n))
                return _axes(np.hstack([seen, np.float32(share**0.5) * known[k]]), rank, cutoff)

            each = spread(axes, range(len(first)))
            layer = np.zeros((len(each), max(map(len, each)), width**2), np.float32)
            for own, place in zip(each, layer, strict=True):
                place[: len(own)] = own
            found.params.append(layer)
            pieces = np.array_split(sites, math.ceil(len(u) / _CHUNK), axis=2)
            sites = np.concatenate(
                spread(partial(_raised, pairs=pairs, layer=layer), pieces), axis=2
            )
            prior = prior and _Prior(layer @ known)
        return found

    @property
    def bonds(self) -> list[list[int]]:
        return [layer.any(axis=2).sum(axis=1).tolist() for layer in self.params]

    def _leaves(self, u: np.ndarray) -> np.ndarray:
        return _unit(np.stack([np.ones_like(u.T), np.float32(self.gain) * u.T], axis=1))

    def forward(self, u: np.ndarray, rng: Any = None) -> tuple[np.ndarray, Any]:
        sites = self._leaves(u)
        for pairs, layer in zip(pairings(self.shape), self.params, strict=False):
            sites = _raised(sites, pairs, layer)
        return sites.reshape(-1, len(u)).T * np.float32(math.sqrt(sites.shape[1])), None


def _raised(sites: np.ndarray, pairs: np.ndarray, layer: np.ndarray) -> np.ndarray:
    return _unit(layer @ _outer(*paired(sites, pairs)))


@dataclass(frozen=True, eq=False)
class Top(Network):
    """One tensor (entry, class, entry) on two sites, which are each 1 and half of the features."""

    NAME = "top"
    SMOOTHING = 0.02

    @property
    def rates(self) -> Sequence[float]:
        return [3 / len(self.params[0])]

    def forward(self, u: np.ndarray, rng: Any = None) -> tuple[np.ndarray, Backward]:
        (top,) = self.params
        left, right = (
            np.pad(half, [(0, 0), (1, 0)], constant_values=1)
            for half in np.array_split(u, 2, axis=1)
        )
        half = (left @ top.reshape(len(top), -1)).reshape(len(u), -1, top.shape[2])

        def backward(errors: np.ndarray) -> list[np.ndarray]:
            return [(left.T @ outer(errors, right)).reshape(top.shape)]

        return np.einsum("ncb,nb->nc", half, right), backward
