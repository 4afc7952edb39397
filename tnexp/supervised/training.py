"""Fitting an MPS classifier: from the best linear model, by sweeps or all cores at once."""

import math
from dataclasses import asdict, dataclass

import numpy as np

from tnexp.contraction.threads import serial_blas
from tnexp.errors import InputError, require_from, unknown
from tnexp.limits import MAX_COLUMNS, MAX_LABELS, require_memory
from tnexp.optimise.protocols import BUDGET
from tnexp.optimise.sweeps import sweep
from tnexp.supervised import adam
from tnexp.supervised.chain import FEATURE_MAPS, ChainClassifier, Features, vectors
from tnexp.supervised.squared_error import SquaredError, trimmed

SOLVERS = ("adam", "sweeps")
# Bonds are trimmed on this many rows, and the linear start is fitted to at most this many.
_TRIM_ROWS, _LINEAR_ROWS = 2000, 100_000

Linear = tuple[np.ndarray, np.ndarray]  # weights (site, class), and a bias for each class
Trained = tuple[list[np.ndarray], str]  # cores, and why training stopped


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


def _linear_model(u: np.ndarray, targets: np.ndarray) -> Linear:
    """Ridge regression on the targets, solved on the shorter side of `u`. `u` has mean 0."""
    bias, wide = targets.mean(axis=0), u.shape[1] > len(u)
    gram = (u @ u.T if wide else u.T @ u).astype(float)
    gram[np.diag_indices_from(gram)] += 1e-3 * len(u)
    if wide:
        return u.T @ np.linalg.solve(gram, targets - bias), bias
    return np.linalg.solve(gram, u.T @ (targets - bias).astype(u.dtype)), bias


def fit_classifier(
    raw: np.ndarray, y: np.ndarray, options: ClassifierOptions, rng: np.random.Generator
) -> ChainClassifier:
    classes, labels = np.unique(y, return_inverse=True)
    (rows, sites), rank = raw.shape, int(options.rank)
    if not 2 <= len(classes) <= MAX_LABELS or sites > MAX_COLUMNS:
        raise InputError(
            f"a classifier takes 2 to {MAX_LABELS:,} classes and up to {MAX_COLUMNS:,} features, "
            f"not {len(classes):,} class(es) and {sites:,}"
        )
    swept = rows if options.solver == "sweeps" else _TRIM_ROWS
    needed = 8 * rows * (sites + len(classes))
    needed += 16 * swept * rank * (len(classes) + math.sqrt(sites))
    needed += 64 * rank**2 * (sites + 3 * len(classes)) + 24 * min(rows, sites) ** 2
    require_memory(needed, f"a classifier of rank {rank:,}", "choose a lower rank")
    features = Features.of(raw, options.feature_map)
    u, targets = features(raw), np.eye(len(classes), dtype=np.float32)[labels]
    some = rng.permutation(rows)[:_LINEAR_ROWS]
    with serial_blas():
        linear = _linear_model(u[some], targets[some])
        solver = _by_sweeps if options.solver == "sweeps" else _by_adam
        cores, status = solver(u, targets, linear, options, rng)
    settings = {key: np.asarray(value).item() for key, value in asdict(options).items()}
    return ChainClassifier(cores, features, classes, {"options": settings, "status": status})


def _by_sweeps(
    u: np.ndarray, targets: np.ndarray, linear: Linear, options: ClassifierOptions,
    _: np.random.Generator,
) -> Trained:  # fmt: skip
    cores = adam.linear_chain(*linear, min(options.rank, targets.shape[1] + 1)).cores()
    columns, status = np.ascontiguousarray(u.T), BUDGET
    loss = SquaredError(lambda site: vectors(columns[site]), targets, steps=3)
    passes = 6 if options.epochs is None else options.epochs
    for done in sweep(cores, loss, options.rank, [options.cutoff] * passes):
        cores, status = done.cores, done.failure or BUDGET
    return cores, status


def _by_adam(
    u: np.ndarray, targets: np.ndarray, linear: Linear, options: ClassifierOptions,
    rng: np.random.Generator,
) -> Trained:  # fmt: skip
    # Least squares aims at gaps of 1 between classes, and cross-entropy wants wider ones.
    halves = adam.linear_chain(3 * linear[0], 3 * linear[1], options.rank)
    batches = math.ceil(len(u) / adam.ROWS)
    steps = max(400, 10 * batches) if options.epochs is None else options.epochs * batches
    if not steps:
        return halves.cores(), BUDGET
    halves = adam.train(halves, u, targets.argmax(axis=1), steps, options.noise, rng)
    # The cut is judged on noisy rows, so that a feature which they never vary survives.
    some = u[rng.integers(len(u), size=_TRIM_ROWS)]
    some += 0.05 * rng.standard_normal(some.shape, np.float32)
    return trimmed(halves.cores(), some, options.cutoff, rng), BUDGET
