"""Fitting an MPS classifier: from the best linear model, by sweeps or all cores at once."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from tnexp.contraction.threads import serial_blas
from tnexp.errors import require_from, unknown
from tnexp.limits import require_memory
from tnexp.optimise.protocols import BUDGET
from tnexp.optimise.sweeps import sweep
from tnexp.supervised.chain import ChainClassifier, class_scores, vectors
from tnexp.supervised.descent import Variation, descend, steps_for
from tnexp.supervised.features import FEATURE_MAPS, Features
from tnexp.supervised.halves import Halves, woken
from tnexp.supervised.squared_error import SquaredError, trimmed
from tnexp.supervised.validation import Linear, chosen, coded

SOLVERS = ("adam", "sweeps")
# Bonds are trimmed on this many rows, and the linear start is fitted to at most this many.
_TRIM_ROWS, _LINEAR_ROWS = 2000, 100_000


@dataclass(frozen=True)
class ClassifierOptions:
    """See `tnexp.MPSClassifier`."""

    rank: int = 20
    feature_map: str = "linear"
    solver: str = "adam"
    epochs: int | None = None
    noise: float = 0.05
    cutoff: float = 1e-6

    def __post_init__(self) -> None:
        if self.solver not in SOLVERS:
            raise unknown("solver", self.solver, SOLVERS)
        if self.feature_map not in FEATURE_MAPS:
            raise unknown("feature map", self.feature_map, FEATURE_MAPS)
        require_from(2, whole=True, rank=self.rank)
        require_from(0, epochs=self.epochs or 0, noise=self.noise, cutoff=self.cutoff)


class _Swept(NamedTuple):
    """A checkpoint of sweeps. `failure` says why they could not go on."""

    cores: list[np.ndarray]
    failure: str | None = None

    def scores(self, u: np.ndarray) -> np.ndarray:
        return class_scores(self.cores, u)


def _ridge(u: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights (site, class) and a bias for each class, solved on the shorter side of `u`."""
    mean, bias, wide = u.mean(axis=0), targets.mean(axis=0), u.shape[1] > len(u)
    u, targets = u - mean, (targets - bias).astype(u.dtype)
    gram = (u @ u.T if wide else u.T @ u).astype(float)
    gram[np.diag_indices_from(gram)] += 1e-3 * len(u)
    weights = u.T @ np.linalg.solve(gram, targets) if wide else np.linalg.solve(gram, u.T @ targets)
    return weights, bias - mean @ weights


def fit_classifier(
    raw: np.ndarray, y: np.ndarray, options: ClassifierOptions, rng: np.random.Generator
) -> ChainClassifier:
    (classes, labels), (rows, sites), rank = coded(raw, y), raw.shape, int(options.rank)
    swept = rows if options.solver == "sweeps" else _TRIM_ROWS
    needed = 8 * rows * (sites + len(classes))
    needed += 16 * swept * rank * (len(classes) + math.sqrt(sites))
    needed += 64 * rank**2 * (sites + 3 * len(classes)) + 24 * min(rows, sites) ** 2
    require_memory(needed, f"a classifier of rank {rank:,}", "choose a lower rank")
    features = Features.of(raw, options.feature_map)
    solver = _by_sweeps if options.solver == "sweeps" else _by_adam
    with serial_blas():
        cores, status = solver(features(raw), labels, options, rng)
    settings = {key: np.asarray(value).item() for key, value in asdict(options).items()}
    return ChainClassifier(cores, features, classes, {"options": settings, "status": status})


def _start(u: np.ndarray, labels: np.ndarray, rank: int, factor: float = 1.0) -> Halves:
    some = slice(None, None, math.ceil(len(u) / _LINEAR_ROWS))
    weights, bias = _ridge(u[some], np.eye(labels.max() + 1)[labels[some]])
    return Halves.of_linear(factor * weights, factor * bias, rank)


def _by_sweeps(
    u: np.ndarray, labels: np.ndarray, options: ClassifierOptions, rng: np.random.Generator
) -> tuple[list[np.ndarray], str]:
    targets, passes = np.eye(labels.max() + 1), 6 if options.epochs is None else options.epochs

    def course(u: np.ndarray, labels: np.ndarray) -> Iterator[_Swept]:
        yield _Swept(cores := _start(u, labels, min(options.rank, len(targets) + 1)).cores())
        columns = np.ascontiguousarray(u.T)
        loss = SquaredError(lambda site: vectors(columns[site]), targets[labels], steps=3)
        for done in sweep(cores, loss, options.rank, [options.cutoff] * passes):
            yield _Swept(done.cores, done.failure)

    if not passes:
        return next(course(u, labels)).cores, BUDGET
    best, _, status = chosen(course, u, labels, rng, linear=False)
    return best.cores, best.failure or status


def _by_adam(
    u: np.ndarray, labels: np.ndarray, options: ClassifierOptions, rng: np.random.Generator
) -> tuple[list[np.ndarray], str]:
    def course(u: np.ndarray, labels: np.ndarray) -> Iterator[Halves]:
        # Least squares aims at gaps of 1 between classes, and cross-entropy wants wider ones.
        start = Halves(woken(_start(u, labels, options.rank, 3).params, rng))
        return descend(
            start, u, labels, steps_for(len(u), options.epochs), Variation(options.noise), rng
        )

    if options.epochs == 0:
        best, scale, status = Linear.logistic(u, labels, labels.max() + 1), 1.0, BUDGET
    else:
        best, scale, status = chosen(course, u, labels, rng, linear=options.rank > labels.max())
    if isinstance(best, Linear):
        weights, bias = best.params
        return Halves.of_linear(weights, bias, min(options.rank, len(bias) + 1)).cores(), status
    # The cut is judged on noisy rows, so that a feature which they never vary survives.
    some = u[rng.integers(len(u), size=_TRIM_ROWS)]
    some += 0.05 * rng.standard_normal(some.shape, np.float32)
    cores = Halves([*best.params[:2], scale * best.params[2]]).cores()
    return trimmed(cores, some, options.cutoff, rng), status
