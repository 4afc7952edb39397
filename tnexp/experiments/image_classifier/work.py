"""Preparing images, and fitting a classifier to them."""

from collections.abc import Sequence

import numpy as np

from tnexp.api import model_file
from tnexp.runner.cells import Outcome
from tnexp.supervised.chain import ChainClassifier
from tnexp.supervised.training import ClassifierOptions, fit_classifier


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
    saved = model_file.dump(fit_classifier(raw, np.tile(labels, len(moves)), options, rng))
    model = model_file.load(saved, ChainClassifier)

    def error(images: np.ndarray, wanted: np.ndarray) -> float:
        return float(np.mean(model.classes[model.scores(images).argmax(axis=1)] != wanted))

    row = {
        "train_error": error(raw[: len(train)], labels),
        "test_error": error(pooled(test, pool), test_labels),
        "n_params": model.n_params,
        "status": model.training["status"],
        "bonds": model.bonds,
    }
    return Outcome(row, saved)
