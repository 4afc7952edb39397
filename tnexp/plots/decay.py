"""How a dependence decays with the distance: the data's as points, and models' as lines."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tnexp.plots.style import SERIES

# The axis reaches down to this share of the strongest dependence.
_LOWEST = 0.01


def draw_data(axes: Axes, seen: Any, model: Any) -> None:
    """It also sets the axes, to a little beyond where a `model`'s strengths fall out of sight."""
    distances, strengths = seen
    top = max([*strengths, *model, 1e-3])
    reach = 1.3 * max([8, *np.flatnonzero(np.greater(model, _LOWEST * top))])
    shown = np.greater(strengths, 0)
    axes.plot(
        np.compress(shown, distances),
        np.compress(shown, strengths),
        "o",
        color="0.2",
        label="Data",
        zorder=3,
    )
    axes.set(yscale="log", ylim=(_LOWEST * top, 1.5 * top), xlabel="Distance", ylabel="Strength φ")
    axes.set_xlim(0, min(reach, max([len(model), *distances]) + 1))
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))


def draw_model(
    axes: Axes, name: str, rank: int, strengths: Any, length: float, dashes: str = "-"
) -> None:
    label, colour, _ = SERIES[name]
    label += f", rank {rank}: ξ = {'∞' if length == math.inf else f'{length:.3g}'}"
    axes.plot(np.arange(len(strengths)) + 1, strengths, dashes, color=colour, label=label, lw=1.5)
