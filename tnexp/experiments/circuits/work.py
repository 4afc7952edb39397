"""The data of a pair of classes, and the work of a cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import tnexp
from tnexp.api import model_file
from tnexp.runner.cells import Outcome

# The published noise, and the multiples of it under which every circuit is also run.
NOISE, LEVELS = {"damping": 0.039, "dephasing": 0.028}, (0, 0.5, 1, 1.5, 2, 3)
VARIANTS: dict[str, dict[str, Any]] = {
    "gradient": {},
    "noisy": NOISE,
    "spsa": {"solver": "spsa", "epochs": 40},
    "shots": {"solver": "spsa", "epochs": 40, "shots": 1000},
    "refined": {"solver": "refined", "shots": 1000, **NOISE},
}


def shrunk(images: np.ndarray) -> np.ndarray:
    """8 × 8 means of the central blocks."""
    pool = min(images.shape[1:]) // 8
    top, left = ((size - 8 * pool) // 2 for size in images.shape[1:])
    blocks = images[:, top : top + 8 * pool, left : left + 8 * pool].reshape(-1, 8, pool, 8, pool)
    return np.asarray(blocks.mean(axis=(2, 4), dtype=np.float32).reshape(-1, 64))


def iris() -> list[np.ndarray]:
    """A third of each species is for the test."""
    from sklearn.datasets import load_iris

    x, y = load_iris(return_X_y=True)
    return [each[(np.arange(len(y)) % 3 == 0) == test] for test in (False, True) for each in (x, y)]


def classify(
    arrays: Sequence[np.ndarray], pair: tuple[int, int], variant: str, _parents: Sequence[bytes],
    rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    x, y, new, wanted = (arrays[k][np.isin(arrays[k | 1], pair)] for k in range(4))
    model = tnexp.CircuitClassifier(random_state=int(rng.integers(2**31)), **VARIANTS[variant]).fit(
        x, y
    )
    others = (model.with_noise(*(level * each for each in NOISE.values())) for level in LEVELS)
    row = {
        "test_error": 1 - model.score(new, wanted),
        "n_params": model.n_params_,
        "noise_errors": [1 - other.score(new, wanted) for other in others],
    }
    return Outcome(row, model_file.dump(model.fitted_))
