"""A fitted network with its scaling and its classes: what a model file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from tnexp.supervised.circuit import Circuits
from tnexp.supervised.coarse import Coarse, Top
from tnexp.supervised.features import Features
from tnexp.supervised.halves import Halves
from tnexp.supervised.strings import Strings
from tnexp.supervised.tree import Tree
from tnexp.supervised.validation import Linear

_NETWORKS: dict[str, Any] = {
    kind.NAME: kind for kind in (Linear, Halves, Tree, Strings, Coarse, Top, Circuits)
}
_ESTIMATORS = {
    "tree_features": "TreeFeatures",
    "top_classifier": "TopClassifier",
    "tree_classifier": "TreeClassifier",
    "string_bond": "StringBondClassifier",
    "circuit_classifier": "CircuitClassifier",
}


@dataclass(frozen=True, eq=False)
class NetworkClassifier:
    """Its scores are the network's times `scale`. `training` has the settings and the status."""

    NAMES: ClassVar = tuple(_ESTIMATORS)
    name: str
    network: Any
    features: Features
    classes: np.ndarray
    scale: float
    training: dict[str, Any]

    @property
    def ESTIMATOR(self) -> str:
        return _ESTIMATORS[self.name]

    @property
    def n_params(self) -> int:
        return int(self.network.n_params)

    def scores(self, raw: np.ndarray) -> np.ndarray:
        """In double precision, so that a row's do not depend on its place among the others."""
        network = self.network.with_params([each.astype(float) for each in self.network.params])
        return np.asarray(self.scale * network.scores(self.features(raw), float))

    def describe(self) -> list[str]:
        facts = {"model": self.name, "features": len(self.features.low), **self.training["options"]}
        facts |= {"parameters": f"{self.n_params:,}", "status": self.training["status"]}
        facts |= {"classes": " | ".join(map(str, self.classes))} if len(self.classes) else {}
        return [f"{key}: {value}" for key, value in facts.items()]

    def parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        own = {field.name: getattr(self.network, field.name) for field in fields(self.network)}
        meta, arrays = self.features.parts(self.classes)
        arrays |= {f"array_{k}": each for k, each in enumerate(own.pop("params"))}
        meta |= {"format": 2, "model": self.name, "network": self.network.NAME, "structure": own}
        return meta | {"scale": self.scale, "training": self.training}, arrays

    @classmethod
    def from_parts(cls, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        features = Features.from_parts(meta, arrays)
        params = [arrays[f"array_{k}"] for k in range(sum(n.startswith("array_") for n in arrays))]
        own = {key: tuple(v) if isinstance(v, list) else v for key, v in meta["structure"].items()}
        network = _NETWORKS[meta["network"]](params, **own)
        found = cls(
            meta["model"], network, features, arrays["classes"], meta["scale"], meta["training"]
        )
        if not np.isfinite(found.scores(features.low[None])).all():  # this also tries its shapes
            raise ValueError("its entries are not finite")
        return found
