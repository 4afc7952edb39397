"""Tensor-network models of discrete data.

The estimators are imported on first use, so that the command line starts quickly.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import os

    from tnexp.api.classifier import MPSClassifier
    from tnexp.api.density import DensityModel

__version__ = "0.2.0.dev0"
__all__ = ["DensityModel", "MPSClassifier", "load"]

_MODULES = {"DensityModel": "density", "MPSClassifier": "classifier"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tnexp' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tnexp.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load(path: "str | os.PathLike[str]") -> "DensityModel | MPSClassifier":
    """The estimator in a model file."""
    from tnexp.api.model_file import ChainClassifier, LabelledMixture, load

    fitted = load(Path(path), LabelledMixture | ChainClassifier)
    name = "MPSClassifier" if isinstance(fitted, ChainClassifier) else "DensityModel"
    return __getattr__(name).of(fitted)
