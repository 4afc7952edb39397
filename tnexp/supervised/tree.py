"""A binary tree of low-rank tensors over an image (Chen and Barthel, arXiv:2305.19440).

A node makes out = W (A a ∘ B b) of its two inputs, and a leaf is (1, u). Each message is scaled to
one length. That factor is positive and shared by all classes, so it changes no prediction.
Arrays are (node, entry, row).
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tnexp.supervised.descent import Backward, Network, Variation, descend, dropped
from tnexp.supervised.features import Shape, paired, pairings, unpaired

# The peak learning rate is this over pixels^0.9 · √(inputs of the matrix).
_RATE = 1.5


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each pair of messages, in units of the squared length that a message is scaled to."""
    return np.einsum("kan,kan->kn", first, second)[:, None] / math.sqrt(first.shape[1])


@dataclass(frozen=True, eq=False)
class Tree(Network):
    """For each layer (A, B) as (2, node, term, bond) and W as (node, bond, term); then the top.

    `dropout` is the share of a large bond's entries that training leaves out.
    """

    NAME = "tree"
    DECAY = 0.0
    shape: Shape
    dropout: float = 0.0

    @classmethod
    def start(cls, shape: Shape, rank: int, classes: int, dropout: float, rng: Any) -> Tree:
        """Near a linear model: each term is 1 and a little, and W takes means and contrasts."""
        params, below = list[np.ndarray](), 2
        for pairs in pairings(shape):
            bond = min(rank, 2 * below)
            terms = min(below**2, 2 * bond)
            inward = rng.normal(0, 1 / math.sqrt(2 * below - 2), (2, pairs.shape[1], terms, below))
            outward = rng.normal(0, 1, (pairs.shape[1], bond, terms))
            outward -= outward.mean(axis=2, keepdims=True)
            outward /= math.sqrt(terms)
            inward[..., 0], outward[:, 0] = 1, 1 / terms
            params, below = [*params, inward, outward], bond
        return cls(
            [p.astype(np.float32) for p in [*params, np.zeros((classes, below))]], shape, dropout
        )

    @cached_property
    def _pairs(self) -> list[np.ndarray]:
        return pairings(self.shape)

    @property
    def rates(self) -> Sequence[float]:
        rate = _RATE / max(64, math.prod(self.shape)) ** 0.9
        return [rate / math.sqrt(each.shape[-1]) for each in self.params[:-1]] + [0.02]

    @property
    def bonds(self) -> list[list[int]]:
        """For each layer, the size of the bond above each of its nodes."""
        return [outward.any(axis=2).sum(axis=1).tolist() for outward in self.params[1::2]]

    def layers(self, u: np.ndarray, rng: Any = None) -> Iterator[tuple[np.ndarray, ...]]:
        """Each layer's messages, and what the way back needs."""
        sites = np.stack([np.ones_like(u.T), u.T], axis=1)
        for pairs, inward, outward in zip(
            self._pairs, self.params[::2], self.params[1::2], strict=False
        ):
            inputs = paired(sites, pairs)
            factors = inward @ inputs
            out = outward @ (terms := factors[0] * factors[1])
            kept = np.ones((), out.dtype)
            if rng and self.dropout and out.shape[1] >= 16:
                kept = dropped(out.shape, self.dropout, rng)
                kept[:, 0] = 1
                out *= kept
            scales = 1 / np.sqrt(_overlaps(out, out) + 1e-20)
            sites = np.multiply(out, scales, out=out)
            yield sites, inputs, factors, terms, scales * kept

    def forward(self, u: np.ndarray, rng: Any = None) -> tuple[np.ndarray, Backward]:
        tape = list(self.layers(u, rng))
        root = tape[-1][0][0]

        def backward(errors: np.ndarray) -> list[np.ndarray]:
            slopes, pull = [errors.T @ root.T], (self.params[-1].T @ errors.T)[None]
            for k, (out, inputs, factors, terms, scales) in reversed(list(enumerate(tape))):
                pull -= out * _overlaps(out, pull)
                pull *= scales
                pulled = (self.params[2 * k + 1].swapaxes(1, 2) @ pull) * factors[::-1]
                slopes += [pull @ terms.swapaxes(1, 2), pulled @ inputs.swapaxes(2, 3)]
                if k:
                    pull = unpaired(self.params[2 * k].swapaxes(2, 3) @ pulled, self._pairs[k])
            return slopes[::-1]

        return (self.params[-1] @ root).T, backward

    def trimmed(self, u: np.ndarray, cutoff: float) -> Tree:
        """Each bond turned to the principal axes of its messages for the rows `u`, and then cut.

        At most the share `cutoff` of their variation is lost. Zeros stay so in further training.
        """
        params = [each.copy() for each in self.params]
        for k, (out, *_) in enumerate(self.layers(u)):
            values, axes = np.linalg.eigh((out @ out.swapaxes(1, 2)).astype(float))
            kept = values.cumsum(axis=1) >= cutoff * values[:, :-1].sum(axis=1, keepdims=True)
            axes = (axes * kept[:, None])[..., ::-1].astype(out.dtype)
            params[2 * k + 1] = axes.swapaxes(1, 2) @ params[2 * k + 1]
            if k + 1 == len(self._pairs):
                params[-1] = params[-1] @ axes[0]
            else:
                above = axes[pairs := self._pairs[k + 1]]
                above[pairs < 0] = np.eye(out.shape[1])[0] * np.eye(out.shape[1])[:, :1]
                params[2 * k + 2] = params[2 * k + 2] @ above
        return self.with_params(params)


def trained(
    start: Tree, u: np.ndarray, labels: np.ndarray, steps: int, vary: Variation, cutoff: float,
    some: np.ndarray, rng: np.random.Generator,
) -> Iterator[Tree]:  # fmt: skip
    """Checkpoints whose bonds are cut for `some` rows. The last steps mend what that has cost."""
    for whole in descend(start, u, labels, steps - steps // 8, vary, rng):
        yield (cut := whole.trimmed(some, cutoff))
    yield from deque(descend(cut, u, labels, steps // 8, vary, rng, pace=0.1), maxlen=1)
