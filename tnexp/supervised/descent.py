"""The one training loop of the classifiers: cross-entropy, minibatches and AdamW."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from tnexp.contraction.jit import jit
from tnexp.contraction.threads import spread
from tnexp.errors import RunError, require_from
from tnexp.optimise.batches import epochs
from tnexp.supervised.features import Shape

ROWS, CHECKPOINTS = 128, 10
# From this many parameters on, two cores share a batch.
_SHARED = 30_000
Arrays = list[np.ndarray]
# From the gradient at the scores to that of each of the parameters.
Backward = Callable[[np.ndarray], Arrays]


@dataclass(frozen=True, eq=False)
class Network:
    """Scores (row, class) for u (row, feature). A subclass's further fields go into its file."""

    NAME: ClassVar[str]
    # Weight decay, and the share of each target that is spread over all classes.
    DECAY: ClassVar = 0.05
    SMOOTHING: ClassVar = 0.1
    params: Arrays

    def forward(self, u: np.ndarray, rng: Any = None) -> tuple[np.ndarray, Backward]:
        """With `rng`, as in training."""
        raise NotImplementedError

    @property
    def rates(self) -> Sequence[float]:
        """The peak learning rate of each of the `params`."""
        raise NotImplementedError

    @property
    def n_params(self) -> int:
        return sum(map(np.count_nonzero, self.params))

    def scores(self, u: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        starts = range(0, len(u), ROWS)
        pieces = spread(lambda k: self.forward(u[k : k + ROWS].astype(dtype))[0], starts)
        return np.concatenate(pieces, dtype=float)

    def gradient(self, u: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Arrays:
        """Of the summed cross-entropy."""
        scores, backward = self.forward(u, rng)
        errors = softmax(scores, axis=1) - self.SMOOTHING / scores.shape[1]
        errors[np.arange(len(u)), labels] -= 1 - self.SMOOTHING
        return backward(errors)

    def with_params(self, params: Arrays) -> Self:
        return replace(self, params=params)


class Variation(NamedTuple):
    """How each batch is varied: by uniform `noise` of this deviation, and as images of a `shape`.

    Those move by up to `shift` pixels, and with `mirror` half are mirrored. `mean` is what has
    been taken from each pixel.
    """

    noise: float = 0.0
    shift: int = 0
    mirror: bool = False
    shape: Shape = (1, 1)
    mean: Any = 0.0

    def __call__(self, u: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.shift or self.mirror:
            edge, images = self.shift, (u + self.mean).reshape(-1, *self.shape)
            wide = np.pad(images, [(0, 0), (edge, edge), (edge, edge)])
            if self.mirror:
                wide[::2] = wide[::2, :, ::-1]
            views = np.lib.stride_tricks.sliding_window_view(wide, self.shape, (1, 2))
            moves = rng.binomial(2 * edge, 0.5, (2, len(u)))
            u = (views[np.arange(len(u)), *moves].reshape(u.shape) - self.mean).astype(u.dtype)
        if self.noise:
            u = u + (rng.random(u.shape, np.float32) - 0.5) * (self.noise * 12**0.5)
        return u


def dropped(shape: Sequence[int], share: float, rng: np.random.Generator) -> np.ndarray:
    """Factors for dropout: 0 for about this share of the entries, and 1 on average."""
    return (rng.random(shape, np.float32) > share) / np.float32(1 - share)


def steps_for(rows: int, passes: int | None, least: int = 400) -> int:
    """By default 10 passes, and at `least` so many batches."""
    require_from(1, whole=True, epochs=1 if passes is None else passes)
    batches = math.ceil(rows / ROWS)
    return max(least, 10 * batches) if passes is None else passes * batches


def descend(
    start: Network, u: np.ndarray, labels: np.ndarray, steps: int, vary: Variation,
    rng: np.random.Generator, pace: float = 1.0,
) -> Iterator[Any]:  # fmt: skip
    """The network at each of the CHECKPOINTS, under a rate that rises, and then falls to 0.

    The rate's peak is `pace` times the network's own.
    """
    network = start.with_params([each.copy() for each in start.params])
    moments = [np.zeros((2, each.size), np.float32) for each in start.params]
    rngs = rng.spawn(1 + (sum(map(np.size, start.params)) > _SHARED and len(u) > 1))
    rates = start.rates
    marks = {math.ceil(steps * (k / CHECKPOINTS) ** 1.5) for k in range(1, CHECKPOINTS + 1)}

    def gradient(job: tuple[np.ndarray, np.random.Generator]) -> Arrays:
        with np.errstate(over="ignore", invalid="ignore"):
            return network.gradient(vary(u[job[0]], job[1]), labels[job[0]], job[1])

    for step, rows in enumerate(islice(chain.from_iterable(epochs(len(u), ROWS, rng)), steps), 1):
        found = spread(gradient, list(zip(np.array_split(rows, len(rngs)), rngs, strict=True)))
        schedule = min(step / (0.05 * steps), (steps + 1 - step) / (0.95 * steps))
        for k, (weights, rate) in enumerate(zip(network.params, rates, strict=True)):
            rate *= pace * min(1, schedule) * math.sqrt(1 - 0.99**step)
            slopes = found[0][k].ravel(), found[-1][k].ravel()
            if not _adam(weights.ravel(), *slopes, moments[k], rate, network.DECAY):
                raise RunError(f"training diverged at step {step}; try a lower rank")
        if step in marks:
            yield network.with_params([each.copy() for each in network.params])


@jit
def _adam(
    weights: np.ndarray, first: np.ndarray, second: np.ndarray, moments: np.ndarray, rate: float,
    decay: float,
) -> bool:  # fmt: skip
    """One step in place, by the sum of two gradients. Returns whether they were finite."""
    single, total = np.float32, np.float32(0.0)
    for k in range(len(weights)):
        slope = first[k] + second[k]
        mean = moments[0, k] + single(0.1) * (slope - moments[0, k])
        square = moments[1, k] + single(0.01) * (slope * slope - moments[1, k])
        # Moments that decay without end would become slow subnormal numbers.
        moments[0, k], moments[1, k] = mean + single(1e-20), square + single(1e-20)
        change = single(rate) * mean / (np.sqrt(square) + single(1e-5))
        weights[k] = single(1 - rate * decay) * weights[k] - change * (abs(mean) > single(1e-18))
        total += slope
    return math.isfinite(total)
