"""Tensor-network models of discrete data.

The estimators are imported on first use, so that the command line starts quickly.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import os

    from tnexp.estimators.classifier import MPSClassifier
    from tnexp.estimators.density import DensityModel

__version__ = "0.2.0.dev0"
__all__ = ["DensityModel", "MPSClassifier", "load"]

_MODULES = {"DensityModel": "density", "MPSClassifier": "classifier"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tnexp' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tnexp.estimators.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load(path: "str | os.PathLike[str]") -> "DensityModel | MPSClassifier":
    """The estimator in a model file."""
    from tnexp.models import archive, classifier

    classifies = archive.model_name(Path(path)) == classifier.NAME
    return __getattr__("MPSClassifier" if classifies else "DensityModel").load(path)
