"""String-bond states (Glasser, Pancotti and Cirac, arXiv:1806.05964).

Each site's vector is copied into several chains that snake through the image, and a class's score
is the product of their outputs. A *front* makes the sites' vectors from the pixels.
Arrays are (height, width, channel, row).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tnexp.supervised import halves
from tnexp.supervised.descent import Arrays, Backward, Network, dropped
from tnexp.supervised.features import Shape

FRONTS = PIXELS, PLAQUETTES, CONVOLUTION = "pixels", "plaquettes", "convolution"
# A chain's output is 1 + f / this, so that a product begins as the sum of the f.
_LEVEL = 10.0
# The learnt feature map is linear between this many grey levels.
_LEVELS = 12
_KERNEL = 5


def _mapped(table: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, Callable[..., np.ndarray]]:
    """Pixels from 0 to 1 through the table."""
    places = x.clip(0, 1) * np.float32(len(table) - 1)
    low = np.minimum(places.astype(np.int32), len(table) - 2)
    share = places - low.astype(x.dtype)

    def backward(pull: np.ndarray) -> np.ndarray:
        whole, upper = (
            np.bincount(low.ravel(), w.ravel(), len(table)) for w in (pull, pull * share)
        )
        return np.asarray(whole - upper + np.roll(upper, 1), x.dtype)

    return table[low] + np.diff(table)[low] * share, backward


def _pixels(params: Arrays, x: np.ndarray) -> tuple[np.ndarray, Backward]:
    mapped, backward = _mapped(params[0], x)
    return mapped[:, :, None], lambda pull: [backward(pull[:, :, 0])]


def _plaquettes(params: Arrays, x: np.ndarray) -> tuple[np.ndarray, Backward]:
    """Each overlapping 2 × 2 patch has a tensor (channel, 16) on the product of its four (1, t)."""
    mapped, to_table = _mapped(params[0], x)
    corners = [np.s_[a : len(x) - 1 + a, b : x.shape[1] - 1 + b] for a in (0, 1) for b in (0, 1)]
    products = np.ones((*mapped[corners[0]].shape[:2], 16, x.shape[2]), x.dtype)
    for k, corner in enumerate(corners):
        products[:, :, 2**k : 2 ** (k + 1)] = products[:, :, : 2**k] * mapped[corner][:, :, None]

    def backward(pull: np.ndarray) -> Arrays:
        pulled, found = params[1].swapaxes(2, 3) @ pull, np.zeros_like(x)
        for k, corner in reversed(list(enumerate(corners))):
            upper = pulled[:, :, 2**k : 2 ** (k + 1)]
            found[corner] += np.einsum("hwcn,hwcn->hwn", upper, products[:, :, : 2**k])
            pulled[:, :, : 2**k] += upper * mapped[corner][:, :, None]
        return [to_table(found), pull @ products.swapaxes(2, 3)]

    return params[1] @ products, backward


def _convolution(params: Arrays, x: np.ndarray) -> tuple[np.ndarray, Backward]:
    """Filters (channel, pixel and bias), then the largest of 0 and each 2 × 2 block."""
    (height, width, rows), edge = x.shape, _KERNEL // 2
    wide = np.pad(x, [(edge, edge + height % 2), (edge, edge + width % 2), (0, 0)])
    windows = sliding_window_view(wide, (_KERNEL, _KERNEL), (0, 1))
    shape = (2, 2, len(windows) // 2, windows.shape[1] // 2)
    patches = np.ones((*shape, _KERNEL**2 + 1, rows), x.dtype)
    blocks = windows.reshape(shape[2], 2, shape[3], 2, rows, _KERNEL, _KERNEL).transpose(
        1, 3, 0, 2, 5, 6, 4
    )
    for line in range(_KERNEL):
        patches[..., line * _KERNEL : (line + 1) * _KERNEL, :] = blocks[..., line, :, :]
    found = params[0] @ patches
    out = found.max(axis=(0, 1), initial=0)

    def backward(pull: np.ndarray) -> Arrays:
        first = (found == out) * (pull * (out > 0))
        return [(first @ patches.swapaxes(4, 5)).sum(axis=(0, 1, 2, 3))]

    return out, backward


_FRONTS = {PIXELS: _pixels, PLAQUETTES: _plaquettes, CONVOLUTION: _convolution}


def _snakes(shape: Shape, count: int) -> list[np.ndarray]:
    """Along the rows and along the columns, then both from the other side. One row is shuffled."""
    grid, orders = np.arange(math.prod(shape)).reshape(shape), []
    for k in range(count):
        lines = (grid.T if k % 2 else grid).copy()
        lines[1 - k // 2 % 2 :: 2] = lines[1 - k // 2 % 2 :: 2, ::-1]
        flat = min(shape) == 1 and k
        orders.append(np.random.default_rng(k).permutation(grid.size) if flat else lines.ravel())
    return orders


@dataclass(frozen=True, eq=False)
class Strings(Network):
    """Three arrays of `halves.py` for each string, then the front's. Pixels come uncentred."""

    NAME = "strings"
    shape: Shape
    front: str
    strings: int
    dropout: float = 0.0

    @staticmethod
    def grid(shape: Shape, front: str) -> Shape:
        """Of the sites."""
        height, width = (
            {PLAQUETTES: n - 1, CONVOLUTION: (n + 1) // 2}.get(front, n) for n in shape
        )
        return height, width

    @classmethod
    def start(
        cls, shape: Shape, front: str, strings: int, rank: int, channels: int, classes: int,
        dropout: float, rng: np.random.Generator,
    ) -> Strings:  # fmt: skip
        grid, table, params = cls.grid(shape, front), np.linspace(-0.4, 0.6, _LEVELS), []
        for _ in range(strings):
            blank = halves.blank(math.prod(grid), 1 if front == PIXELS else channels, rank, classes)
            blank[2][0] = rng.normal(0, 0.3, (2, classes, rank))[0]
            blank[2][..., 0] = rng.normal(0, 0.3, (rank, classes))
            params += halves.woken(blank, rng, 0.5)
        own = {
            PIXELS: [table],
            PLAQUETTES: [table, rng.normal(0, 0.5, (*grid, channels, 16)) * (np.arange(16) > 0)],
            CONVOLUTION: [rng.normal(0, 1 / _KERNEL, (channels, _KERNEL**2 + 1))],
        }[front]
        return cls(
            params + [each.astype(np.float32) for each in own], shape, front, strings, dropout
        )

    @cached_property
    def _orders(self) -> list[np.ndarray]:
        return _snakes(self.grid(self.shape, self.front), self.strings)

    @property
    def rates(self) -> Sequence[float]:
        rate = halves.Halves(self.params[:3]).rates[0]
        front = [0.02 if self.front == CONVOLUTION else 3e-3] * len(self.params[3 * self.strings :])
        return [rate, rate, 4 * rate] * self.strings + front

    def forward(self, u: np.ndarray, rng: Any = None) -> tuple[np.ndarray, Backward]:
        image = np.ascontiguousarray(u.T).reshape(*self.shape, -1)
        grid, to_front = _FRONTS[self.front](self.params[3 * self.strings :], image)
        sites, kept = grid.reshape(-1, *grid.shape[2:]), np.ones((), u.dtype)
        if rng and self.dropout:
            sites = sites * (kept := dropped(sites.shape, self.dropout, rng))
        found = [
            halves.contracted(self.params[3 * k : 3 * k + 3], sites[order])
            for k, order in enumerate(self._orders)
        ]
        outputs = np.array([1 + scores / _LEVEL for scores, _ in found])

        def backward(errors: np.ndarray) -> Arrays:
            slopes, pull = [], np.zeros_like(sites)
            for k, order in enumerate(self._orders):
                others, pulled = np.delete(outputs, k, axis=0), np.zeros(sites.shape, sites.dtype)
                slopes += found[k][1](errors * others.prod(axis=0), pulled)
                pull[order] += pulled
            return slopes + to_front((pull * kept).reshape(grid.shape))

        return _LEVEL * (outputs.prod(axis=0) - 1), backward
