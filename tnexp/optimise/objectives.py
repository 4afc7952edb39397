"""What a network is fitted to: rows with weights. A dense tensor is the same thing."""

import copy
import math
from functools import cached_property
from typing import Any, Self

import numpy as np

from tnexp.contraction.jit import jit
from tnexp.data.ragged import lengths_of
from tnexp.data.rows import Rows
from tnexp.models.network import TensorNetwork

# A KL divergence below this counts as an exact representation.
EXACT_KL = 1e-13
_ONE = np.ones(1)


class NLL:
    """The mean NLL of some rows: an `Objective`. It is infinite if a row is impossible."""

    floor = -math.inf

    def __init__(self, rows: Rows) -> None:
        self.rows, self._prepared = rows, dict[bytes, Any]()
        self._weigh(rows.weights)

    def _weigh(self, weights: np.ndarray) -> None:
        self.weights = weights / weights.sum()

    @cached_property
    def marginals(self) -> list[np.ndarray]:
        """Each column's distribution over its known cells; uniform if it has none."""
        counts = [self.rows.counts([column]) for column in range(len(self.rows.sizes))]
        return [c / c.sum() if c.any() else np.full(len(c), 1 / len(c)) for c in counts]

    def reweighted(self, factors: np.ndarray) -> Self:
        """The same rows with each weight multiplied by its factor. The patterns are shared."""
        other = copy.copy(self)
        other._weigh(self.weights * factors)
        return other

    def contraction(self, network: TensorNetwork) -> Any:
        """Of the rows. That for the latest layout is kept."""
        if (prepared := self._prepared.get(key := network.layout.key)) is None:
            self._prepared.clear()
            prepared = self._prepared[key] = network.prepared(self.rows.codes)
        return prepared

    def _log_norm(self, network: Any, gradient: np.ndarray | None = None) -> float:
        """log Z. Its gradient may be added to `gradient`."""
        norm, params = network.layout.normaliser, network.params
        return (norm(params) if gradient is None else norm(params, _ONE, gradient))[0]

    def __call__(
        self, network: TensorNetwork, normalised: bool = False
    ) -> tuple[float, np.ndarray]:
        gradient = np.zeros(len(network.params))
        logs = self.contraction(network)(network.params, -self.weights, gradient)
        log_norm = 0.0 if normalised else self._log_norm(network, gradient)
        return self.loss_of(logs, log_norm), gradient

    def loss(self, network: TensorNetwork) -> float:
        return self.loss_of(self.contraction(network)(network.params), self._log_norm(network))

    def loss_of(self, logs: np.ndarray, log_norm: float) -> float:
        """The loss, given each row's log value and log Z."""
        return log_norm - float(self.weights @ logs) if math.isfinite(log_norm) else math.inf

    def unit(self, loss: float) -> float:
        return 1.0

    def is_exact(self, loss: float) -> bool:
        return False


class SequenceNLL(NLL):
    """A `SharedChain`'s NLL for each symbol of `Sequences.padded`, given their lengths."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self.weights /= self.weights @ (lengths := lengths_of(rows))
        self._by_length = np.bincount(lengths, self.weights)

    def _log_norm(self, network: Any, gradient: np.ndarray | None = None) -> float:
        if gradient is not None:
            return network.mean_log_norm(self._by_length, gradient)
        seen = np.flatnonzero(self._by_length)
        return float(self._by_length[seen] @ network.log_norms(seen))


class KL(NLL):
    """KL(tensor ‖ network). Every entry of the tensor is a row, with its value as the weight."""

    floor = 1e-16

    def __init__(self, tensor: np.ndarray) -> None:
        codes = np.indices(tensor.shape, np.int16).reshape(tensor.ndim, -1).T
        super().__init__(Rows(codes, tensor.ravel(), tensor.shape))
        self.tensor = tensor / tensor.sum()

    def _weigh(self, weights: np.ndarray) -> None:
        super()._weigh(weights)
        self.logs = np.log(self.weights, out=np.zeros(len(weights)), where=weights > 0)

    def loss_of(self, logs: np.ndarray, log_norm: float) -> float:
        if not math.isfinite(log_norm):
            return math.inf
        return _divergence(self.weights, self.logs, logs, log_norm)

    def unit(self, loss: float) -> float:
        """A KL falls through many decades, so its changes count as shares of it."""
        return loss

    def is_exact(self, loss: float) -> bool:
        return loss < EXACT_KL


@jit
def _divergence(p: np.ndarray, log_p: np.ndarray, logs: np.ndarray, log_norm: float) -> float:
    """KL(p ‖ q) as Σ q - p - p log(q/p): no term is negative, so it resolves far below 1e-15."""
    total = 0.0
    for k in range(len(p)):
        t = logs[k] - log_norm - log_p[k]
        if p[k] > 0.0 and abs(t) < 1e-3:
            total += p[k] * t * t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t / 120)))
        else:
            total += math.exp(logs[k] - log_norm) - (p[k] * (1 + t) if p[k] > 0.0 else 0.0)
    return total
