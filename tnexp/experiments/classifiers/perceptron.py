"""A network of one hidden layer, whose two matrices are dense or tensor trains."""

import math
from collections.abc import Callable, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
import torch

from tnexp.nn import TTLinear
from tnexp.optimise.batches import epochs as batches
from tnexp.supervised.descent import ROWS, Variation
from tnexp.supervised.features import Shape


def _layer(inputs: int, outputs: int, train: Mapping[str, Any] | None) -> torch.nn.Module:
    return torch.nn.Linear(inputs, outputs) if train is None else TTLinear(inputs, outputs, **train)


def fit(
    x: np.ndarray, y: np.ndarray, shape: Shape, seed: int, hidden: int = 625,
    first: Mapping[str, Any] | None = None, second: Mapping[str, Any] | None = None,
    epochs: float = 20, rate: float = 3e-3, shift: int = 0, mirror: bool = False,
) -> tuple[Callable[[np.ndarray], np.ndarray], int]:  # fmt: skip
    """`first` and `second` are the settings of a `TTLinear`; without them, the layer is dense.

    Returns its predictions, and its number of parameters.
    """
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    rng, vary = np.random.default_rng(seed), Variation(0.0, shift, mirror, shape)
    network = torch.nn.Sequential(
        _layer(x.shape[1], hidden, first), torch.nn.ReLU(), _layer(hidden, int(y.max()) + 1, second)
    )
    steps = max(20, math.ceil(epochs * len(x) / ROWS))
    targets = torch.from_numpy(y.astype(np.int64))
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    for rows in islice(chain.from_iterable(batches(len(x), ROWS, rng)), steps):
        optimiser.zero_grad()
        scores = network(torch.from_numpy(vary(x[rows], rng)))
        torch.nn.functional.cross_entropy(scores, targets[rows], label_smoothing=0.02).backward()
        optimiser.step()
        schedule.step()

    def predict(images: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return (
                torch.cat([network(some) for some in torch.from_numpy(images).split(ROWS)])
                .argmax(1)
                .numpy()
            )

    return predict, sum(each.numel() for each in network.parameters())
