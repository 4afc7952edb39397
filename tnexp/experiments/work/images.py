"""Born machines and classifiers on images."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np

from tnexp.data.codebook import Codebook
from tnexp.data.rows import MISSING, Rows
from tnexp.estimators.classifying import ClassifierOptions, fit_classifier
from tnexp.models.classifier import ChainClassifier
from tnexp.models.labelled import LabelledChain
from tnexp.models.queries import is_possible
from tnexp.models.sampling import sample
from tnexp.runner.cells import Outcome
from tnexp.training.born_sweeps import Schedule, fit_by_sweeps
from tnexp.training.model import Model
from tnexp.training.target import Target

SHOWN = 10


def _spelt(images: np.ndarray) -> str:
    """Binary images as text, so that a figure needs only the result file."""
    return " ".join("".join(map(str, image)) for image in images)


def fit_born(
    images: Sequence[np.ndarray], model: Model, schedule: Schedule,
    _parents: Sequence[bytes], rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    """Also draws samples, and completes held-out images whose upper half is hidden."""
    train, test = (each.reshape(len(each), -1) for each in images)
    sizes = (2,) * train.shape[1]
    fit = fit_by_sweeps(
        model, Target(Rows(train, np.ones(len(train)), sizes).distinct()), schedule, rng
    )
    saved = LabelledChain(fit.chain, Codebook.numbered(sizes)).to_bytes()
    chain, halves = LabelledChain.load(saved).chain, test.copy()
    halves[:, : len(sizes) // 2] = MISSING
    shown = list(islice((k for k, half in enumerate(halves) if is_possible(chain, half)), SHOWN))
    row = {
        "nll": -chain.log_prob(train).mean(),
        "test_nll": -chain.log_prob(test).mean(),
        "floor": Rows(train, np.ones(len(train)), sizes).distinct().entropy,
        "n_params": chain.n_params,
        "status": fit.status,
        "bonds": chain.bonds,
        "samples": _spelt(sample(chain, 2 * SHOWN, np.full(len(sizes), MISSING), rng)),
        "originals": _spelt(test[shown]),
        "completions": _spelt(np.array([sample(chain, 1, half, rng)[0] for half in halves[shown]])),
    }
    return Outcome(row, saved)


def pooled(images: np.ndarray, pool: int, down: int = 0, right: int = 0) -> np.ndarray:
    """The means of `pool` × `pool` blocks, row by row, after a shift of at most one pixel."""
    count, height, width = images.shape
    shifted = np.pad(images, [(0, 0), (1, 1), (1, 1)])[:, 1 - down :, 1 - right :]
    rows, columns = height // pool, width // pool
    blocks = [
        shifted[:, a::pool, b::pool][:, :rows, :columns] for a in range(pool) for b in range(pool)
    ]
    return (np.sum(blocks, axis=0, dtype=np.float32) / pool**2).reshape(count, -1)


def fit_image_classifier(
    arrays: Sequence[np.ndarray], pool: int, shifts: bool, options: ClassifierOptions,
    _parents: Sequence[bytes], rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    train, labels, test, test_labels = arrays
    moves = [(a, b) for a in (0, -1, 1) for b in (0, -1, 1)] if shifts else [(0, 0)]
    raw = np.concatenate([pooled(train, pool, *move) for move in moves])
    saved = fit_classifier(raw, np.tile(labels, len(moves)), options, rng).to_bytes()
    model = ChainClassifier.load(saved)
    row = {
        "train_error": float(np.mean(model.predict(raw[: len(train)]) != labels)),
        "test_error": float(np.mean(model.predict(pooled(test, pool)) != test_labels)),
        "n_params": sum(math.prod(core.shape) for core in model.cores),
        "status": model.training["status"],
        "bonds": model.bonds,
    }
    return Outcome(row, saved)
