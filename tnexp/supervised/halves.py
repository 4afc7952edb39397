"""A chain as it is trained all at once: two halves, each running from its end to the middle.

There `top` joins them into class scores. A half's site is the identity plus a learnt part:
v' = v + [v, u₁ v, u₂ v, ...] W. (After Efthymiou, Hidary and Leichenauer, arXiv:1906.06329.)
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tnexp.contraction.jit import inlined, jit
from tnexp.supervised.descent import Arrays, Backward, Network

# The peak learning rate is this over √(sites · rank). Five times as much diverged on MNIST.
RATE = 0.1


def blank(sites: int, channels: int, rank: int, classes: int) -> Arrays:
    """Two sides (site from the end, input · bond, bond), and the top (bond, class, bond)."""
    shapes = [(count, (1 + channels) * rank, rank) for count in (sites // 2, sites - sites // 2)]
    return [np.zeros(shape, np.float32) for shape in [*shapes, (rank, classes, rank)]]


def woken(params: Arrays, rng: np.random.Generator, size: float = 1.0) -> Arrays:
    """With noise that lets the inputs reach every entry of the bond."""
    (first, second, top), rank = (each.copy() for each in params), len(params[2])
    scale = size / math.sqrt((len(first) + len(second)) * (first.shape[1] - rank))
    for side in first, second:
        side[:, rank:] += rng.normal(0, scale, side[:, rank:].shape)
    return [first, second, top]


def contracted(params: Arrays, u: np.ndarray) -> tuple[np.ndarray, Callable[..., Arrays]]:
    """Scores for u (site, channel, row), and the way back.

    That returns the gradient at `params`. Given zeros like u, it puts the gradient at u there.
    """
    (*sides, top), middle = params, len(params[0])
    inputs = np.ascontiguousarray(u[:middle]), np.ascontiguousarray(u[middle:][::-1])
    tapes = [np.empty((len(side) + 1, len(top), u.shape[2]), top.dtype) for side in sides]
    left, right = (_forward(*each) for each in zip(sides, inputs, tapes, strict=True))
    flat = top.reshape(len(top), -1)
    half = (flat.T @ left).reshape(-1, *right.shape)

    def backward(errors: np.ndarray, at_u: np.ndarray = inputs[0][:0]) -> Arrays:
        # A rare row with huge vectors must not set the direction for the whole batch.
        lengths = np.sqrt(np.einsum("an,an->n", left, left) * np.einsum("an,an->n", right, right))
        errors = errors.T * np.minimum(1, 3 * np.sort(lengths)[len(lengths) // 2] / lengths)
        outer = (errors[:, None] * right).reshape(-1, len(lengths))
        pulls = (flat @ outer, np.einsum("cn,cbn->bn", errors, half))
        slopes, places = list(map(np.empty_like, sides)), (at_u[:middle], at_u[middle:])
        for each in zip(sides, inputs, tapes, pulls, slopes, places, strict=True):
            _backward(*each)
        at_u[middle:] = at_u[middle:][::-1]
        return [*slopes, (left @ outer.T).reshape(top.shape)]

    return np.einsum("cbn,bn->nc", half, right), backward


@inlined
def _widened(v: np.ndarray, u: np.ndarray, wide: np.ndarray) -> None:
    """[v, u₁ v, u₂ v, ...], as (input · bond, row)."""
    rank, rows = v.shape
    for a in range(rank):
        for n in range(rows):
            wide[a, n] = v[a, n]
        for channel in range(len(u)):
            out = wide[(channel + 1) * rank + a]
            for n in range(rows):
                out[n] = u[channel, n] * v[a, n]


@jit
def _forward(weights: np.ndarray, u: np.ndarray, tape: np.ndarray) -> np.ndarray:
    """A half's vectors (bond, row) at the middle. Those before each site stay on the tape."""
    wide = np.empty((weights.shape[1], tape.shape[2]), tape.dtype)
    tape[0] = 0.0
    tape[0, 0] = 1.0
    for site in range(len(weights)):
        _widened(tape[site], u[site], wide)
        np.dot(weights[site].T, wide, tape[site + 1])
        old, new = tape[site].ravel(), tape[site + 1].ravel()
        for k in range(len(new)):
            new[k] += old[k]
    return tape[-1]


@jit
def _backward(
    weights: np.ndarray, u: np.ndarray, tape: np.ndarray, pull: np.ndarray, slopes: np.ndarray,
    at_u: np.ndarray,
) -> None:  # fmt: skip
    """Carry `pull`, the gradient at the middle, back to the end. `at_u` may be empty."""
    rank, rows = pull.shape
    wide = np.empty((weights.shape[1], rows), tape.dtype)
    for site in range(len(weights) - 1, -1, -1):
        _widened(tape[site], u[site], wide)
        np.dot(wide, pull.T, slopes[site])
        np.dot(weights[site], pull, wide)
        for a in range(rank):
            own, v = pull[a], tape[site, a]
            for n in range(rows):
                own[n] += wide[a, n]
            for channel in range(u.shape[1]):
                pulled = wide[(channel + 1) * rank + a]
                x = u[site, channel]
                for n in range(rows):
                    own[n] += x[n] * pulled[n]
                for n in range(rows if len(at_u) else 0):
                    at_u[site, channel, n] += v[n] * pulled[n]


@dataclass(frozen=True, eq=False)
class Halves(Network):
    """One chain, whose sites each take as many features in a row."""

    NAME = "halves"

    @classmethod
    def of_linear(
        cls, weights: np.ndarray, bias: np.ndarray, rank: int, channels: int = 1
    ) -> Halves:
        """bias + u · weights (feature, class), exactly if `rank` exceeds the number of classes.

        Each half carries 1 and its running sums. A lower rank carries their leading combinations.
        """
        directions = np.linalg.svd(weights, full_matrices=False)[2][: rank - 1]
        count = len(directions)
        sums = (weights @ directions.T).reshape(-1, channels, len(directions))
        first, second, top = params = blank(len(sums), channels, rank, len(bias))
        first[:, rank::rank, 1 : count + 1] = sums[: len(first)]
        second[:, rank::rank, 1 : count + 1] = sums[len(first) :][::-1]
        top[0, :, 0] = bias
        top[1 : count + 1, :, 0], top[0, :, 1 : count + 1] = directions, directions.T
        return cls(params)

    @property
    def rates(self) -> Sequence[float]:
        first, second, top = self.params
        return [RATE / math.sqrt((len(first) + len(second)) * (first.shape[1] - len(top)))] * 3

    def forward(self, u: np.ndarray, rng: Any = None) -> tuple[np.ndarray, Backward]:
        sites = len(self.params[0]) + len(self.params[1])
        return contracted(self.params, u.T.reshape(sites, -1, len(u)))

    def cores(self) -> list[np.ndarray]:
        (*halves, top), sides = self.params, []
        for weights in halves:
            steps = weights.reshape(
                len(weights), weights.shape[1] // len(top), 1, len(top), len(top)
            ).astype(float)
            steps[:, 0] += np.eye(len(top))
            cores = list(steps.transpose(0, 3, 1, 2, 4))
            sides.append([core[:1] for core in cores[:1]] + cores[1:])
        left, right = sides[0], [core.transpose(3, 1, 2, 0) for core in reversed(sides[1])]
        centre = np.einsum("ack,kxb->axcb", top if left else top[:1], right[0][:, :, 0])
        return [*left, centre, *right[1:]]
