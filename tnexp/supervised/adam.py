"""Training all of a classifier's cores at once: cross-entropy, minibatches and Adam.

The chain is held as two halves, each running from its end to the middle, where `top` joins them
into class scores. A half's site is the identity plus a learnt part: v' = v + [v, u v] W.
(After Efthymiou, Hidary and Leichenauer, arXiv:1906.06329.)
"""

import math
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from tnexp.contraction.jit import helper, jit
from tnexp.contraction.threads import spread
from tnexp.errors import RunError
from tnexp.optimise.batches import epochs

ROWS = 128  # in a batch
# The peak learning rate is this over √(sites · rank). Five times as much diverged on MNIST.
_RATE = 0.1
# Weight decay towards the identity, and the share of each target that is spread over all classes.
_DECAY, _SMOOTHING = 0.05, 0.1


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
    top[0, :, 0] = bias
    top[1 : count + 1, :, 0], top[0, :, 1 : count + 1] = directions, directions.T
    return Halves((steps[: sites // 2].copy(), steps[sites // 2 :][::-1].copy()), top)


def _at_the_top(
    top: np.ndarray, left: np.ndarray, right: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The gradients of the mean cross-entropy at the two halves' vectors and at `top`."""
    (size, rank), classes, flat = left.shape, top.shape[1], top.reshape(len(top), -1)
    half = (left @ flat).reshape(size, classes, rank)
    errors = softmax(np.einsum("ncb,nb->nc", half, right), axis=1) - _SMOOTHING / classes
    errors[np.arange(size), labels] -= 1 - _SMOOTHING
    # A rare row with huge vectors must not set the direction for the whole batch.
    lengths = np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1)
    errors *= np.minimum(1, 3 * np.median(lengths) / lengths)[:, None] / size
    outer = (errors[:, :, None] * right[:, None]).reshape(size, -1)
    return outer @ flat.T, np.einsum("nc,ncb->nb", errors, half), left.T @ outer


def train(
    start: Halves, u: np.ndarray, labels: np.ndarray, steps: int, noise: float,
    rng: np.random.Generator,
) -> Halves:  # fmt: skip
    """`steps` of AdamW on batches of `u` (row, site), at a rate that rises, then falls to 0.

    The features get uniform noise of deviation `noise`.
    """
    sites, rank, top = u.shape[1], len(start.top), start.top.copy()
    sides, scale = (start.sides[0].copy(), start.sides[1].copy()), 1 / math.sqrt(sites * rank)
    for side in sides:  # wake the entries of the bond that the linear model does not use
        side[:, rank:] += rng.normal(0, scale, side[:, rank:].shape)
    moments = [np.zeros((len(side), 2, 2 * rank * rank), np.float32) for side in sides]
    tapes = [np.empty((len(side), min(ROWS, len(u)), 2 * rank), np.float32) for side in sides]
    top_moments = np.zeros((2, top.size), np.float32)
    # Threads pay only when a half's work outweighs handing it over.
    each: Any = partial(spread, worthwhile=sites * rank**2 > 30_000)
    with np.errstate(over="ignore", invalid="ignore"):
        for step, rows in enumerate(islice(chain.from_iterable(epochs(len(u), ROWS, rng)), steps)):
            jitter = (rng.random((sites, len(rows)), np.float32) - 0.5) * (noise * 12**0.5)
            columns = u[rows].T + jitter
            inputs = columns[: sites // 2].copy(), columns[sites // 2 :][::-1].copy()
            left, right = each(lambda a: _forward(*a), [*zip(sides, inputs, tapes, strict=True)])
            *pulls, slope = _at_the_top(top, left, right, labels[rows])
            if not np.isfinite(slope).all():
                raise RunError(f"training diverged at step {step}; try the solver 'sweeps'")
            schedule = min((step + 1) / (0.05 * steps), (steps - step) / (0.95 * steps))
            rate = _RATE * scale * schedule * math.sqrt(1 - 0.99 ** (step + 1))
            halves = zip(sides, inputs, tapes, pulls, moments, (rate, rate), strict=True)
            each(lambda args: _backward(*args), list(halves))
            _update(top.ravel(), slope.ravel(), top_moments, rate)
    return Halves(sides, top)


@jit
def _forward(weights: np.ndarray, u: np.ndarray, tape: np.ndarray) -> np.ndarray:
    """A half's vectors (row, bond) at the middle. Each site's inputs [v, u v] go on the tape."""
    rows, rank = u.shape[1], weights.shape[2]
    v, change = np.zeros((rows, rank), np.float32), np.zeros((rows, rank), np.float32)
    for n in range(rows):
        v[n, 0] = 1.0
    for site in range(len(weights)):
        inputs = tape[site, :rows]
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
    moments: np.ndarray, rate: float,
) -> None:  # fmt: skip
    """Carry `pull`, the gradient at the middle, back to the end, updating each site on the way."""
    rows, rank = pull.shape
    gradient = np.zeros((2 * rank, rank), np.float32)
    pulled = np.zeros((rows, 2 * rank), np.float32)
    for site in range(len(weights) - 1, -1, -1):
        np.dot(tape[site, :rows].T, pull, gradient)
        np.dot(pull, weights[site].T, pulled)
        for n in range(rows):
            for a in range(rank):
                pull[n, a] += pulled[n, a] + u[site, n] * pulled[n, rank + a]
        _adam(weights[site].ravel(), gradient.ravel(), moments[site], rate)


@jit
def _update(weights: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: float) -> None:
    _adam(weights, gradient, moments, rate)


@helper
def _adam(weights: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: float) -> None:
    single = np.float32
    for k in range(len(weights)):
        mean = moments[0, k] + single(0.1) * (gradient[k] - moments[0, k])
        square = moments[1, k] + single(0.01) * (gradient[k] * gradient[k] - moments[1, k])
        moments[0, k], moments[1, k] = mean, square
        weights[k] = single(1 - rate * _DECAY) * weights[k] - single(rate) * mean / (
            np.sqrt(square) + single(1e-7)
        )
