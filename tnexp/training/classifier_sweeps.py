"""The classifier's squared error as a loss for sweeps."""

import numpy as np

from tnexp.models.classifier import advance, with_feature
from tnexp.training.sweeps import Merged

# Added to the environments' variances, as a share of their mean, before they are whitened.
DAMPING = 1e-3


class SquaredError:
    """Mean |scores - targets|² + ridge · |pair|², lowered by `steps` conjugate-gradient steps.

    Each side's inputs are whitened first. That makes the steps count, and makes the SVD cut what
    the data hardly uses, whatever the gauge. With no steps, a sweep only trims the bonds.
    """

    def __init__(self, u: np.ndarray, targets: np.ndarray, steps: int, ridge: float = 0.0) -> None:
        self._columns, self._targets = np.ascontiguousarray(u.T), targets.astype(np.float32)
        self._steps, self._ridge = steps, ridge

    def edge(self) -> np.ndarray:
        return np.ones((len(self._targets), 1), np.float32)

    def advance(self, environment: np.ndarray, core: np.ndarray, site: int) -> np.ndarray:
        return advance(environment, core.astype(np.float32), self._columns[site])

    def improve(self, pair: np.ndarray, left: np.ndarray, right: np.ndarray, site: int) -> Merged:
        count = len(left)
        right = np.hstack([right, right * self._columns[site + 1][:, None]])
        p, into_p, back_p = _whitened(with_feature(left, self._columns[site]))
        q, into_q, back_q = _whitened(right)
        pair = np.tensordot(into_p, pair, 1) @ into_q.T

        def scores(weights: np.ndarray) -> np.ndarray:
            half = p @ weights.reshape(len(weights), -1).astype(np.float32)
            return np.einsum("ncb,nb->nc", half.reshape(count, -1, q.shape[1]), q)

        def pulled(errors: np.ndarray) -> np.ndarray:
            outer = np.einsum("nc,nb->ncb", errors, q).reshape(count, -1)
            return (p.T @ outer).reshape(pair.shape).astype(float) / count

        errors = self._targets - scores(pair) if self._steps else self._targets
        direction, previous = np.zeros_like(pair), 1.0
        for _ in range(self._steps):
            residual = pulled(errors) - self._ridge * pair
            if not (size := float(np.vdot(residual, residual))) > 1e-20:
                break
            direction, previous = residual + size / previous * direction, size
            change = scores(direction)
            length = size / float(
                np.vdot(change, change) / count + self._ridge * np.vdot(direction, direction)
            )
            pair, errors = pair + length * direction, errors - length * change
        return Merged(pair, (back_p, back_q))


def _whitened(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inputs with about unit covariance, and the maps of weights into that basis and back."""
    variances, axes = np.linalg.eigh((inputs.T @ inputs).astype(float) / len(inputs))
    sizes = np.sqrt(np.abs(variances) + DAMPING * variances.mean() + 1e-30)
    return inputs @ (axes / sizes).astype(np.float32), (axes * sizes).T, axes / sizes
