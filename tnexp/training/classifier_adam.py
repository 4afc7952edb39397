"""Training all of a classifier's cores at once: cross-entropy, minibatches and Adam.

The chain is held as two halves, each running from its end to the middle, where `top` joins them
into class scores. A half's site is the identity plus a learnt part: v' = v + [v, u v] W.
(After Efthymiou, Hidary and Leichenauer, arXiv:1906.06329.)
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tnexp.contraction.jit import jit
from tnexp.contraction.threads import team

K = dict(batch=128, lr=1.0, decay=0.05, noise=0.0, drop=0.0, smooth=0.0, init=0.3, top=1.0)


class Halves(NamedTuple):
    """`sides` are each (site from the end, 2 · bond, bond), and `top` is (bond, class, bond)."""

    sides: tuple[np.ndarray, np.ndarray]
    top: np.ndarray

    def cores(self) -> list[np.ndarray]:
        rank, sides = len(self.top), []
        for weights in self.sides:
            steps = weights.reshape(-1, 2, 1, rank, rank).astype(float)
            steps[:, 0] += np.eye(rank)
            cores = list(steps.transpose(0, 3, 1, 2, 4))
            sides.append([core[:1] for core in cores[:1]] + cores[1:])
        left, right = sides[0], [core.transpose(3, 1, 2, 0) for core in reversed(sides[1])]
        centre = np.einsum("ack,kxb->axcb", self.top if left else self.top[:1], right[0][:, :, 0])
        return [*left, centre, *right[1:]]


def linear_chain(weights: np.ndarray, bias: np.ndarray, rank: int) -> Halves:
    """The model bias + u · weights (site, class), exactly if `rank` exceeds the number of classes.

    Each half carries 1 and its running sums. A lower rank carries their leading combinations.
    """
    sites, classes = weights.shape
    directions = np.linalg.svd(weights, full_matrices=False)[2][: rank - 1]
    count = len(directions)
    steps = np.zeros((sites, 2 * rank, rank), np.float32)
    steps[:, rank, 1 : count + 1] = weights @ directions.T
    top = np.zeros((rank, classes, rank), np.float32)
    top[0, :, 0], top[1 : count + 1, :, 0], top[0, :, 1 : count + 1] = (
        bias,
        directions,
        directions.T,
    )
    return Halves((steps[: sites // 2].copy(), steps[sites // 2 :][::-1].copy()), top)


def train(
    start: Halves, u: np.ndarray, labels: np.ndarray, steps: int, rng: np.random.Generator
) -> Halves:
    """`steps` of AdamW on batches of `u` (row, site), with a rate that rises and then falls to 0."""
    (rows, sites), (rank, classes, _), size = u.shape, start.top.shape, min(K["batch"], len(u))
    sides = tuple(side.copy() for side in start.sides)
    for side in sides:  # wake the entries of the bond that the linear model does not use
        side[:, rank:] += rng.normal(
            0, K["init"] / math.sqrt(sites * rank) / (u.std() + 1e-9), side[:, rank:].shape
        )
    top = start.top * K["top"]
    moments = [np.zeros((len(side), 2, 2 * rank * rank), np.float32) for side in sides]
    top_moments = np.zeros((2, top.size), np.float32)
    tapes = [np.empty((len(side), size, 2 * rank), np.float32) for side in sides]
    peak, order = K["lr"] * 0.2 / math.sqrt(sites * rank), np.empty(0, int)
    with team() as each:
        for step in range(steps):
            if len(order) < size:
                order = rng.permutation(rows)
            batch, order = order[:size], order[size:]
            columns = u[batch].T
            if K["noise"]:
                columns = columns + np.float32(K["noise"]) * rng.standard_normal(
                    columns.shape, np.float32
                )
            if K["drop"]:
                columns = columns * (
                    (rng.random(columns.shape, np.float32) > K["drop"]) / np.float32(1 - K["drop"])
                )
            inputs = columns[: sites // 2].copy(), columns[sites // 2 :][::-1].copy()
            left, right = each(lambda k: _forward(sides[k], inputs[k], tapes[k]), range(2))
            half = (left @ top.reshape(rank, -1)).reshape(size, classes, rank)
            errors = softmax(np.einsum("ncb,nb->nc", half, right), axis=1) - np.float32(
                K["smooth"] / classes
            )
            errors[np.arange(size), labels[batch]] -= 1 - K["smooth"]
            # A rare row with huge states must not set the direction for the whole batch.
            lengths = np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1)
            errors *= np.minimum(1, 3 * np.median(lengths) / lengths)[:, None] / size
            outer = (errors[:, :, None] * right[:, None]).reshape(size, -1)
            pulls = outer @ top.reshape(rank, -1).T, np.einsum("nc,ncb->nb", errors, half)
            rate = peak * min((step + 1) / (0.05 * steps), (steps - step) / (0.95 * steps))
            rate *= math.sqrt(1 - 0.99 ** (step + 1))
            shrink = 1 - rate * K["decay"]
            each(
                lambda k: _backward(
                    sides[k], inputs[k], tapes[k], pulls[k], moments[k], rate, shrink
                ),
                range(2),
            )
            _adam(
                top.ravel(), (left.T @ outer).ravel(), top_moments, rate * K.get("toplr", 1), shrink
            )
    return Halves(sides, top)


@jit
def _forward(weights: np.ndarray, u: np.ndarray, tape: np.ndarray) -> np.ndarray:
    """A half's vectors (row, bond) at the middle. Each site's inputs [v, u v] go on the tape."""
    rows, rank = u.shape[1], weights.shape[2]
    v, change = np.zeros((rows, rank), np.float32), np.zeros((rows, rank), np.float32)
    for n in range(rows):
        v[n, 0] = 1.0
    for site in range(len(weights)):
        inputs = tape[site]
        for n in range(rows):
            for a in range(rank):
                inputs[n, a] = v[n, a]
            for a in range(rank):
                inputs[n, rank + a] = u[site, n] * v[n, a]
        np.dot(inputs, weights[site], change)
        for n in range(rows):
            for a in range(rank):
                v[n, a] += change[n, a]
    return v


@jit
def _backward(
    weights: np.ndarray, u: np.ndarray, tape: np.ndarray, pull: np.ndarray,
    moments: np.ndarray, rate: float, shrink: float,
) -> None:  # fmt: skip
    """Carry `pull`, the gradient at the middle, back to the end, updating each site on the way."""
    rows, rank = pull.shape
    gradient, pulled = (
        np.zeros((2 * rank, rank), np.float32),
        np.zeros((rows, 2 * rank), np.float32),
    )
    for site in range(len(weights) - 1, -1, -1):
        np.dot(tape[site].T, pull, gradient)
        np.dot(pull, weights[site].T, pulled)
        for n in range(rows):
            for a in range(rank):
                pull[n, a] += pulled[n, a] + u[site, n] * pulled[n, rank + a]
        _adam(weights[site].ravel(), gradient.ravel(), moments[site], rate, shrink)


@jit
def _adam(
    weights: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: float, shrink: float
) -> None:
    single = np.float32
    for k in range(len(weights)):
        mean = moments[0, k] + single(0.1) * (gradient[k] - moments[0, k])
        square = moments[1, k] + single(0.01) * (gradient[k] * gradient[k] - moments[1, k])
        moments[0, k], moments[1, k] = mean, square
        weights[k] = single(shrink) * weights[k] - single(rate) * mean / (
            np.sqrt(square) + single(1e-7)
        )
