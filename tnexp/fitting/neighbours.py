"""Smoothing an ordered column across its neighbouring bins, so that many bins work on few rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from tnexp.data.rows import Rows
from tnexp.models.network import TensorNetwork

Kernels = Mapping[int, np.ndarray]


def kernels(rows: Rows, width: float) -> Kernels:
    """For each ordered column, P(to this label | from that one), a bell of `width` times its size.

    Two labels trade equal weights, so the column's own distribution stays as it is.
    """
    found = {}
    for column, runs in rows.ordered.items() if width else ():
        counts, places = rows.counts([column]), np.arange(len(runs))
        bell = np.exp(-0.5 * ((places[:, None] - places) / (width * len(runs))) ** 2)
        flows = bell * (runs[:, None] == runs) * np.minimum(counts[:, None], counts)
        kernel = flows / (bell.sum(axis=1).max() * np.where(counts > 0, counts, 1)[:, None])
        kernel[places, places] += 1 - kernel.sum(axis=1)
        if kernel.diagonal().min() < 0.99:
            found[column] = kernel
    return found


def blurring(like: TensorNetwork, found: Kernels) -> Callable[[np.ndarray], np.ndarray]:
    """A function that spreads EM's counts, which lie like the parameters, in place."""
    places = [
        (like.layout.shapes[like.topology.sites[k]].tolist(), found[k].T.copy()) for k in found
    ]

    def blur(counts: np.ndarray) -> np.ndarray:
        for (left, size, _, right, offset), kernel in places:
            core = counts[offset : offset + left * size * right].reshape(left, size, right)
            core[:] = kernel @ core
        return counts

    return blur


def jittered(rows: Rows, found: Kernels, rng: np.random.Generator) -> Rows:
    """For a family without counts: half of each row's weight goes to a copy that has moved."""
    if not found:
        return rows
    moved = rows.codes.copy()
    for column, kernel in found.items():
        for label, chances in enumerate(kernel):
            here = rows.codes[:, column] == label
            moved[here, column] = rng.choice(len(kernel), here.sum(), p=chances.clip(0))
    codes, weights = np.concatenate([rows.codes, moved]), np.tile(rows.weights / 2, 2)
    return replace(rows, codes=codes, weights=weights, each=None)
