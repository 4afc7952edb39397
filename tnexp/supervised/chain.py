"""The MPS classifier (Stoudenmire and Schwab, arXiv:1605.05775): a chain that scores classes.

Each feature x, scaled to [0, 1], enters its core as the vector (1, u), where u is its mapped value
less the mean. One core has a class axis in the place of the purification axis.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from tnexp.contraction.threads import spread
from tnexp.supervised.features import Features

_CHUNK = 1024


def vectors(u: np.ndarray) -> np.ndarray:
    """(1, u) for each row."""
    return np.column_stack([np.ones_like(u), u])


def outer(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each row's outer product, flattened."""
    return np.einsum("na,nb->nab", first, second).reshape(len(first), -1)


def advance(environment: np.ndarray, core: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Carry (row, bond) across `core` (bond, input, ...), given `inputs` (row, input)."""
    by_input = environment @ core.reshape(len(core), -1)
    return np.einsum("nxb,nx->nb", by_input.reshape(*inputs.shape, -1), inputs)


def class_scores(cores: Sequence[np.ndarray], u: np.ndarray) -> np.ndarray:
    """(row, class), contracted from both ends towards the core with the class axis."""
    centre = int(np.argmax([core.shape[2] for core in cores]))
    mirrored = [np.ascontiguousarray(core.transpose(3, 1, 2, 0)) for core in cores[:centre:-1]]

    def score(start: int) -> np.ndarray:
        columns = u[start : start + _CHUNK].T.astype(float, order="C")
        left = right = np.ones((columns.shape[1], 1))
        for core, column in zip(cores[: centre + 1], columns, strict=False):
            left = advance(left, core, vectors(column))
        for core, column in zip(mirrored, columns[::-1], strict=False):
            right = advance(right, core, vectors(column))
        return np.einsum("ncb,nb->nc", left.reshape(len(left), -1, right.shape[1]), right)

    return np.concatenate(spread(score, range(0, len(u), _CHUNK)))


@dataclass(frozen=True, eq=False)
class ChainClassifier:
    """`training` holds the settings of the fit and why it stopped."""

    NAMES: ClassVar = ("mps_classifier",)
    ESTIMATOR: ClassVar = "MPSClassifier"
    cores: Sequence[np.ndarray]
    features: Features
    classes: np.ndarray
    training: dict[str, Any]

    @property
    def bonds(self) -> list[int]:
        return [1] + [core.shape[3] for core in self.cores]

    @property
    def n_params(self) -> int:
        return sum(core.size for core in self.cores)

    def scores(self, raw: np.ndarray) -> np.ndarray:
        return class_scores(self.cores, self.features(raw))

    def describe(self) -> list[str]:
        facts = {"model": self.NAMES[0], "features": len(self.cores), **self.training["options"]}
        facts["classes"] = " | ".join(map(str, self.classes))
        facts["bonds"] = " ".join(map(str, self.bonds))
        return [f"{key}: {value}" for key, value in facts.items()]

    def parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        meta, arrays = self.features.parts(self.classes)
        arrays |= {f"core_{site}": core for site, core in enumerate(self.cores)}
        return meta | {"model": self.NAMES[0], "training": self.training}, arrays

    @classmethod
    def from_parts(cls, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        features = Features.from_parts(meta, arrays)
        cores = [arrays[f"core_{site}"] for site in range(len(features.low))]
        return cls(cores, features, arrays["classes"], meta["training"])
