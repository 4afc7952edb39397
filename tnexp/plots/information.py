"""The mutual information between columns, in a model and in its data."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from tnexp.plots.style import literal

_NAMED = 60  # more columns than this go by number


def information_maps(
    matrices: Mapping[str, np.ndarray], names: Sequence[str], order: Sequence[int]
) -> Figure:
    names = [names[k] for k in order]
    side = float(np.clip(0.15 * len(names), 3.2, 8))
    figure = Figure(figsize=(side * len(matrices) + 3, side + 1.8))
    grid = figure.subplots(1, len(matrices), sharey=True, squeeze=False)[0]
    top = max(1e-6, *(matrix.max() for matrix in matrices.values()))
    for axes, (title, matrix) in zip(grid, matrices.items(), strict=True):
        shown = np.where(np.eye(len(names), dtype=bool), np.nan, matrix[np.ix_(order, order)])
        image = axes.imshow(shown, vmin=0, vmax=top, interpolation="nearest")
        axes.set_title(title)
        axes.grid(False)
        if len(names) <= _NAMED:
            axes.set_yticks(
                range(len(names)),
                [f"{literal(n, 36)}  {k + 1}" for k, n in enumerate(names)],
                size=7,
            )
            axes.set_xticks(
                range(len(names)), [str(k + 1) for k in range(len(names))], size=6, rotation=90
            )
        axes.set_xlabel("Column, in chain order")
    figure.colorbar(image, ax=list(grid), shrink=0.7, label="Mutual information (nats)")
    figure.set_layout_engine("compressed")
    return figure
