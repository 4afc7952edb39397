"""Choosing a classifier's checkpoint, or else the linear model, on rows that it has not seen."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from tnexp.errors import InputError
from tnexp.limits import MAX_COLUMNS, MAX_LABELS
from tnexp.optimise.protocols import BUDGET
from tnexp.supervised.descent import Backward, Network

LINEAR = "the linear model validated best"
# A fifth of the rows is set aside, but no fewer and no more than this.
_FEWEST, _MANY, _MOST = 10, 150, 2000
# Logistic regression sees at most this many rows, and this many cells.
_LINEAR_ROWS, _LINEAR_CELLS = 100_000, 4_000_000
# Trains on features and labels, and yields checkpoints that have `scores`.
Course = Callable[[np.ndarray, np.ndarray], Iterable[Any]]


@dataclass(frozen=True, eq=False)
class Linear(Network):
    """Its parameters are weights (feature, class) and a bias for each class."""

    NAME = "linear"

    def forward(self, u: np.ndarray, rng: Any = None) -> tuple[np.ndarray, Backward]:
        return u @ self.params[0] + self.params[1], lambda errors: [
            u.T @ errors,
            errors.sum(axis=0),
        ]

    @classmethod
    def logistic(cls, u: np.ndarray, labels: np.ndarray, classes: int) -> Linear:
        """With a penalty on standardised features. A rare feature is not blown up for that."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        step = math.ceil(len(u) / min(_LINEAR_ROWS, max(5000, _LINEAR_CELLS // u.shape[1])))
        some = np.union1d(np.arange(0, len(u), step), np.unique(labels, return_index=True)[1])
        u, labels = u[some].astype(float), labels[some]
        mean, spread = u.mean(axis=0), u.std(axis=0).clip(0.1)
        model = LogisticRegression(alpha=max(u.shape[1], 100) / 30)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit((u - mean) / spread, labels)
        weights, bias = model.coef_.T / spread[:, None], model.intercept_
        if classes == 2:
            weights, bias = weights * [-0.5, 0.5], bias * [-0.5, 0.5]
        return cls([weights, bias - mean @ weights])


class Choice(NamedTuple):
    """A network, the factor that turns its scores into log-odds, and why it was chosen."""

    network: Any
    scale: float
    status: str


def coded(raw: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's place among them."""
    classes, labels = np.unique(y, return_inverse=True)
    if not 2 <= len(classes) <= MAX_LABELS or raw.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"a classifier takes 2 to {MAX_LABELS:,} classes and up to {MAX_COLUMNS:,} features, "
            f"not {len(classes):,} class(es) and {raw.shape[1]:,}"
        )
    return classes, labels


def _calibrated(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Each row's log loss at the best factor on the scores, and that factor.

    One imagined row is split over all classes, or rows without an error would ask for no end of it.
    """
    from scipy.optimize import minimize_scalar

    def losses(log_factor: float) -> np.ndarray:
        logs, doubt = log_softmax(math.exp(log_factor) * scores, axis=1), 1 / (len(labels) + 1)
        return np.asarray(
            -(1 - doubt) * logs[np.arange(len(labels)), labels] - doubt * logs.mean(axis=1)
        )

    best = minimize_scalar(lambda x: losses(x).mean(), bounds=(-3, 3), method="bounded").x
    return losses(best), math.exp(best)


def chosen(
    course: Course, u: np.ndarray, labels: np.ndarray, rng: np.random.Generator, linear: bool = True
) -> Choice:
    """The checkpoint with the least log loss. It must clearly beat the `linear` model, if any.

    If many of the rows were set aside, training is then repeated on all, up to that checkpoint.
    """
    order, classes = rng.permutation(len(u)), int(labels.max()) + 1
    spare = np.delete(order, np.unique(labels[order], return_index=True)[1])  # each class keeps one
    valid = spare[: min(_MOST, len(u) // 5)]
    if len(valid) < _FEWEST:
        network = Linear.logistic(u, labels, classes) if linear else [*course(u, labels)][-1]
        return Choice(network, 1.0, "not validated: too few rows to set any aside")
    train, best = np.setdiff1d(order, valid), (math.inf, 0, np.empty(0), Choice(None, 1.0, BUDGET))
    for place, network in enumerate(course(u[train], labels[train])):
        losses, scale = _calibrated(network.scores(u[valid]), labels[valid])
        if losses.mean() < best[0] or not place:
            best = losses.mean(), place, losses, Choice(network, scale, BUDGET)
    _, found, losses, choice = best
    if linear:
        plain = Linear.logistic(u[train], labels[train], classes).scores(u[valid])
        gains = _calibrated(plain, labels[valid])[0] - losses
        errors = 1 if len(valid) >= _MANY else 2.5  # among few rows, the best checkpoint is lucky
        if not gains.mean() > errors * gains.std() / math.sqrt(len(valid)):
            return Choice(Linear.logistic(u, labels, classes), 1.0, LINEAR)
    if len(valid) > len(u) / 10:
        choice = choice._replace(network=[*islice(course(u, labels), found + 1)][-1])
    return choice._replace(status=BUDGET if found == place else "stopped by validation")
