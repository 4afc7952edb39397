"""Tensor-network models of discrete data.

The estimators are imported on first use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import os

    from tnexp.estimators.density import DensityModel

__version__ = "0.1.0"
__all__ = ["DensityModel", "load"]

_MODULES = {"DensityModel": "density"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tnexp' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tnexp.estimators.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load(path: "str | os.PathLike[str]") -> "DensityModel":
    """The estimator in a model file."""
    return __getattr__("DensityModel").load(path)
