"""The classifier's squared error as a loss for sweeps."""

from collections.abc import Callable, Sequence

import numpy as np

from tnexp.optimise.sweeps import Merged, sweep
from tnexp.supervised.chain import advance, outer, vectors

# Added to the environments' variances, as a share of their mean, before they are whitened.
_DAMPING = 1e-3


class SquaredError:
    """Mean |scores - targets|², lowered by `steps` conjugate-gradient steps.

    Each side's inputs are whitened first. That makes the steps count, and makes the SVD cut what
    the data hardly uses, whatever the gauge.
    """

    def __init__(
        self, inputs: Callable[[int], np.ndarray], targets: np.ndarray, steps: int
    ) -> None:
        """`inputs` gives a site's (row, input) vectors."""
        self._inputs, self._targets, self._steps = inputs, targets.astype(np.float32), steps

    def edge(self) -> np.ndarray:
        return np.ones((len(self._targets), 1), np.float32)

    def advance(self, environment: np.ndarray, core: np.ndarray, site: int) -> np.ndarray:
        return advance(environment, core.astype(np.float32), self._inputs(site))

    def improve(self, pair: np.ndarray, left: np.ndarray, right: np.ndarray, site: int) -> Merged:
        count = len(left)
        p, into_p, back_p = _whitened(outer(left, self._inputs(site)))
        q, into_q, back_q = _whitened(outer(self._inputs(site + 1), right))
        pair = np.tensordot(into_p, pair, 1) @ into_q.T

        def scores(weights: np.ndarray) -> np.ndarray:
            half = p @ weights.reshape(len(weights), -1).astype(np.float32)
            return np.einsum("ncb,nb->nc", half.reshape(count, -1, q.shape[1]), q)

        def pulled(errors: np.ndarray) -> np.ndarray:
            return (p.T @ outer(errors, q)).reshape(pair.shape).astype(float) / count

        errors = self._targets - scores(pair) if self._steps else self._targets
        direction, previous = np.zeros_like(pair), 1.0
        for _ in range(self._steps):
            residual = pulled(errors)
            if not (size := float(np.vdot(residual, residual))) > 1e-20:
                break
            direction, previous = residual + size / previous * direction, size
            change = scores(direction)
            length = size * count / float(np.vdot(change, change))
            pair, errors = pair + length * direction, errors - length * change
        return Merged(pair, (back_p, back_q))


def _whitened(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inputs with about unit covariance, and the maps of weights into that basis and back."""
    variances, axes = np.linalg.eigh((inputs.T @ inputs).astype(float) / len(inputs))
    sizes = np.sqrt(np.abs(variances) + _DAMPING * variances.mean() + 1e-30)
    return inputs @ (axes / sizes).astype(np.float32), (axes * sizes).T, axes / sizes


def trimmed(
    cores: Sequence[np.ndarray], u: np.ndarray, cutoff: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """The same classifier with each bond cut to what the rows `u` use of it.

    A class axis that travelled would need larger bonds. So it stays put, as a site of its own
    whose input is random, which weighs all classes alike.
    """
    centre = int(np.argmax([core.shape[2] for core in cores]))
    left, _, classes, right = cores[centre].shape
    halves = np.eye(2 * left).reshape(left, 2, 1, -1), cores[centre].reshape(-1, classes, 1, right)
    inputs = [vectors(column) for column in u.T]
    inputs.insert(centre + 1, rng.standard_normal((len(u), classes), np.float32))
    longer = [*cores[:centre], *halves, *cores[centre + 1 :]]
    loss, most = SquaredError(inputs.__getitem__, u[:, :1], steps=0), max(map(len, longer))
    result = next(sweep(longer, loss, most, [cutoff])).cores
    merged = np.tensordot(result[centre][:, :, 0], result[centre + 1][:, :, 0], 1)
    return [*result[:centre], merged, *result[centre + 2 :]]
