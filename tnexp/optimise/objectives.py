"""What a network is fitted to: rows with weights. A dense tensor is the same thing."""

import copy
import math
from functools import cached_property
from typing import Any, Self

import numpy as np

from tnexp.contraction.blocks import Contraction, Layout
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
        self.rows, self.weights = rows, rows.weights / rows.weights.sum()
        self._prepared: dict[object, tuple[Contraction, Contraction]] = {}

    @cached_property
    def marginals(self) -> list[np.ndarray]:
        """Each column's distribution over its known cells; uniform if it has none."""
        counts = [self.rows.counts([column]) for column in range(len(self.rows.sizes))]
        return [c / c.sum() if c.any() else np.full(len(c), 1 / len(c)) for c in counts]

    def reweighted(self, factors: np.ndarray) -> Self:
        """The same rows with each weight multiplied by its factor. The patterns are shared."""
        other = copy.copy(self)
        other.weights = self.weights * factors
        other.weights /= other.weights.sum()
        return other

    def contractions(self, layout: Layout) -> tuple[Contraction, Contraction]:
        """Of the rows, and of Z. Those of the latest layout are kept."""
        if (prepared := self._prepared.get(layout.key)) is None:
            self._prepared.clear()
            prepared = Contraction(layout, self.rows.codes), layout.normaliser
            self._prepared[layout.key] = prepared
        return prepared

    def __call__(
        self, network: TensorNetwork, normalised: bool = False
    ) -> tuple[float, np.ndarray]:
        (rows, norm), params = self.contractions(network.layout), network.params
        gradient = np.zeros(len(params))
        logs = rows(params, -self.weights, gradient)
        log_norm = 0.0 if normalised else norm(params, _ONE, gradient)[0]
        return self.loss_of(logs, log_norm), gradient

    def loss(self, network: TensorNetwork) -> float:
        rows, norm = self.contractions(network.layout)
        if not math.isfinite(log_norm := norm(network.params)[0]):
            return math.inf
        return self.loss_of(rows(network.params) - log_norm, 0.0)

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
        self._latest: tuple[object, Any] = None, None

    def _contraction(self, network: TensorNetwork) -> Any:
        if (latest := self._latest)[0] != network.layout.key:
            self._latest = latest = network.layout.key, network.prepared(self.rows.codes)
        return latest[1]

    def __call__(self, network: Any, normalised: bool = False) -> tuple[float, np.ndarray]:
        gradient = np.zeros(len(network.params))
        logs = self._contraction(network)(network.params, -self.weights, gradient)
        log_norm = 0.0 if normalised else network.mean_log_norm(self._by_length, gradient)
        return self.loss_of(logs, log_norm), gradient

    def loss(self, network: Any) -> float:
        log_norm = self._by_length[seen := np.flatnonzero(self._by_length)] @ network.log_norms(
            seen
        )
        return self.loss_of(self._contraction(network)(network.params), float(log_norm))


class KL(NLL):
    """KL(tensor ‖ network). Every entry of the tensor is a row, with its value as the weight."""

    floor = 1e-16

    def __init__(self, tensor: np.ndarray) -> None:
        codes = np.indices(tensor.shape, np.int16).reshape(tensor.ndim, -1).T
        super().__init__(Rows(codes, tensor.ravel(), tensor.shape))
        self.tensor = tensor / tensor.sum()

    def loss_of(self, logs: np.ndarray, log_norm: float) -> float:
        return _divergence(self.weights, logs, log_norm) if math.isfinite(log_norm) else math.inf

    def unit(self, loss: float) -> float:
        """A KL falls through many decades, so its changes count as shares of it."""
        return loss

    def is_exact(self, loss: float) -> bool:
        return loss < EXACT_KL


@jit
def _divergence(p: np.ndarray, logs: np.ndarray, log_norm: float) -> float:
    """KL(p ‖ q) as Σ q - p - p log(q/p): no term is negative, so it resolves far below 1e-15."""
    total = 0.0
    for k in range(len(p)):
        q = math.exp(logs[k] - log_norm)
        if p[k] == 0.0:
            total += q
        else:
            t = q / p[k] - 1.0
            if abs(t) < 1e-4:
                total += p[k] * t * t * (1 / 2 - t * (1 / 3 - t / 4))
            else:
                total += p[k] * (t - (logs[k] - log_norm - math.log(p[k])))
    return total
