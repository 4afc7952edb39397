"""From raw numbers to what a classifier's sites take, and where those lie in an image."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnexp.errors import InputError

_CHUNK = 1024
# Quantiles come from this many rows. A value this many of their spans beyond them is an outlier.
_SAMPLE, _FENCE = 10_000, 1.5
Shape = tuple[int, int]


def _trigonometric(x: np.ndarray) -> np.ndarray:
    """(cos, sin) of πx/2, divided by their sum: (1 - t, t), which spans the same space as (1, t).

    The divisor is positive and shared by all classes, so it changes no prediction, and without it
    the product over hundreds of features would vanish.
    """
    cos, sin = np.cos(np.pi / 2 * x), np.sin(np.pi / 2 * x)
    return sin / (cos + sin)


FEATURE_MAPS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda x: x,
    "trigonometric": _trigonometric,
}


def _usual_range(column: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """Without outliers. The commonest value, such as a pixel's 0, must not make all others so."""
    others = column[column != (median := np.median(column))]
    if len(others) < 10:
        return low, high
    first = np.quantile(others, 0.05, method="higher")
    last = np.quantile(others, 0.95, method="lower")
    first, last = min(first, median), max(last, median)
    least, most = first - _FENCE * (last - first), last + _FENCE * (last - first)
    inside = column[(least <= column) & (column <= most)]
    return low if low >= least else inside.min(), high if high <= most else inside.max()


class Features(NamedTuple):
    """The way from raw features to u: clipped to their usual range, scaled, mapped and centred."""

    feature_map: str
    low: np.ndarray
    span: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, raw: np.ndarray, feature_map: str = "linear", centred: bool = True) -> Features:
        some = raw[:: 1 + len(raw) // _SAMPLE].T.astype(float, order="C")
        low, high = np.array(
            list(map(_usual_range, some, raw.min(axis=0), raw.max(axis=0), strict=True)), float
        ).T
        plain = cls(feature_map, low, high - low, np.zeros(len(low)))
        return plain._replace(mean=plain(raw).mean(axis=0, dtype=float)) if centred else plain

    @classmethod
    def from_parts(cls, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Features:
        return cls(meta["feature_map"], arrays["low"], arrays["span"], arrays["mean"])

    def parts(self, classes: np.ndarray) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """For a model file, with the classes."""
        arrays = {**self._asdict(), "classes": np.array(classes.tolist())}
        return {"feature_map": arrays.pop("feature_map")}, arrays

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        """u as (row, feature), in single precision."""
        out, span = np.empty(raw.shape, np.float32), np.where(self.span > 0, self.span, np.inf)
        for start in range(0, len(raw), _CHUNK):
            scaled = ((raw[start : start + _CHUNK] - self.low) / span).clip(0, 1)
            out[start : start + _CHUNK] = FEATURE_MAPS[self.feature_map](scaled) - self.mean
        return out


def shape_of(count: int, given: Sequence[int] | None) -> Shape:
    """Unless it is `given`, a square if the features fill one, and else a single row."""
    if given is None:
        return (side, side) if (side := math.isqrt(count)) ** 2 == count else (1, count)
    if np.shape(given) != (2,) or min(given) < 1 or math.prod(given) != count:
        raise InputError(f"image_shape must be a height and a width that make {count:,} features")
    return int(given[0]), int(given[1])


def pairings(shape: Shape) -> list[np.ndarray]:
    """For each layer of a binary tree, (2, node): its two sites below; -1 is a missing one.

    Neighbours are paired along the longer side.
    """
    layers, grid = list[np.ndarray](), np.arange(math.prod(shape)).reshape(shape)
    while grid.size > 1 or not layers:
        grid = grid.T if grid.shape[1] > grid.shape[0] else grid
        grid = np.pad(grid, [(0, len(grid) % 2), (0, 0)], constant_values=-1)
        layers.append(np.array([grid[::2].ravel(), grid[1::2].ravel()]))
        grid = np.arange(grid.size // 2).reshape(-1, grid.shape[1])
    return layers


def paired(sites: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """From (site, entry, row) to (2, node, entry, row). A missing site is (1, 0, ...)."""
    found = sites[pairs]
    found[pairs < 0] = np.eye(sites.shape[1], 1)
    return found


def unpaired(found: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The way back, for a gradient."""
    return found.reshape(-1, *found.shape[2:])[np.argsort(pairs, axis=None)[(pairs < 0).sum() :]]
