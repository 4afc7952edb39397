"""Tensor-network models of discrete data.

The estimators are imported on first use, so that the command line starts quickly.
"""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tnexp.api.circuit import CircuitClassifier
    from tnexp.api.classifier import MPSClassifier
    from tnexp.api.density import DensityModel
    from tnexp.api.networks import StringBondClassifier, TopClassifier, TreeClassifier, TreeFeatures
    from tnexp.api.sequence_model import SequenceModel
    from tnexp.api.transducer import SequenceTransducer

__version__ = "0.2.0.dev0"
__all__ = [
    "CircuitClassifier", "DensityModel", "MPSClassifier", "SequenceModel", "SequenceTransducer",
    "StringBondClassifier", "TopClassifier", "TreeClassifier", "TreeFeatures", "load",
]  # fmt: skip

_MODULES = {
    "CircuitClassifier": "circuit",
    "DensityModel": "density",
    "MPSClassifier": "classifier",
    "SequenceModel": "sequence_model",
    "SequenceTransducer": "transducer",
    **dict.fromkeys(
        ["StringBondClassifier", "TopClassifier", "TreeClassifier", "TreeFeatures"], "networks"
    ),
}


def __getattr__(name: str) -> Any:
    if name == "nn":  # it needs PyTorch, which is optional
        return importlib.import_module("tnexp.nn")
    if name not in _MODULES:
        raise AttributeError(f"module 'tnexp' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tnexp.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator in a model file."""
    from tnexp.api import model_file

    fitted = model_file.load(Path(path), model_file.Estimated)
    return __getattr__(fitted.ESTIMATOR).of(fitted)
