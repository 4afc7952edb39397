"""What a chain is fitted to: distinct rows with weights. A dense tensor is the same thing."""

import copy
import math
from functools import cached_property

import numpy as np

from tnexp.contraction.jit import jit
from tnexp.contraction.likelihood import Likelihood
from tnexp.data.rows import MISSING, Rows
from tnexp.models.chain import Chain

# A KL divergence below this counts as an exact representation.
EXACT = 1e-13


class Target:
    """Rows to fit, and the loss on them in nats: the NLL per row, or for a tensor the KL."""

    def __init__(self, rows: Rows, tensor: np.ndarray | None = None) -> None:
        self.rows, self.tensor = rows, tensor
        self.sizes = list(rows.sizes)
        self.weights = rows.weights / rows.weights.sum()
        self._prepared: dict[tuple[bytes, int, bool], tuple[Likelihood, Likelihood]] = {}

    @classmethod
    def of_tensor(cls, tensor: np.ndarray) -> "Target":
        """Every entry of a non-negative tensor is a row, with its value as the weight."""
        codes = np.indices(tensor.shape, np.int16).reshape(tensor.ndim, -1).T
        return cls(Rows(codes, tensor.ravel(), tensor.shape), tensor / tensor.sum())

    @cached_property
    def marginals(self) -> list[np.ndarray]:
        """Each column's distribution over its known cells; uniform if it has none."""
        counts = [self.rows.counts([site]) for site in range(len(self.sizes))]
        return [c / c.sum() if c.any() else np.full(len(c), 1 / len(c)) for c in counts]

    def reweighted(self, factors: np.ndarray) -> "Target":
        """The same rows with each weight multiplied by its factor. The trees are shared."""
        other = copy.copy(self)
        other.weights = self.weights * factors
        other.weights /= other.weights.sum()
        return other

    def objective(self, chain: Chain) -> "Objective":
        """The loss as a function of the parameters of chains shaped like `chain`."""
        layout = chain.layout
        key = (layout.shapes.tobytes(), layout.parts, layout.squared)
        prepared = self._prepared.get(key)
        if prepared is None:
            everything = np.full((1, len(self.sizes)), MISSING)
            prepared = Likelihood(layout, self.rows.codes), Likelihood(layout, everything)
            self._prepared.clear()
            self._prepared[key] = prepared
        return Objective(self, *prepared)

    def loss_of(self, logs: np.ndarray, log_norm: float) -> float:
        """The loss, given each row's log value and log Z. Infinite if a row is impossible."""
        if not math.isfinite(log_norm):
            return math.inf
        if self.tensor is None:
            return log_norm - float(self.weights @ logs)
        return _divergence(self.weights, logs, log_norm)

    def loss(self, chain: Chain) -> float:
        return self.loss_of(chain.log_prob(self.rows.codes), 0.0)

    def unit(self, loss: float) -> float:
        """What a change of the loss is measured in: nats, or for a tensor the KL itself."""
        return 1.0 if self.tensor is None else loss

    def is_exact(self, loss: float) -> bool:
        return self.tensor is not None and loss < EXACT


class Objective:
    """The loss and its gradient, for one target and one layout."""

    def __init__(self, target: Target, data: Likelihood, norm: Likelihood) -> None:
        self._loss_of, self._data, self._norm = target.loss_of, data, norm
        self._pull, self._push = -target.weights, np.ones(1)

    def __call__(self, params: np.ndarray, normalised: bool = False) -> tuple[float, np.ndarray]:
        """With `normalised`, Z is taken to be 1, and the gradient is the data term's alone."""
        gradient = np.zeros(len(params))
        logs = self._data(params, self._pull, gradient)
        log_norm = 0.0 if normalised else self._norm(params, self._push, gradient)[0]
        return self._loss_of(logs, log_norm), gradient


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
