"""A Born machine's NLL against its rank, its bonds, and the images that it draws."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tnexp.data.benchmarks import BARS
from tnexp.experiments.born_images.checks import beside_published
from tnexp.experiments.born_images.work import HIDDEN
from tnexp.plots.style import SERIES, draw_bonds, literal, rank_axis
from tnexp.runner.results import Result

# Known pixels, redrawn ones, those that could not be redrawn, and the frame.
_PALETTE = np.array(
    [[1, 1, 1], [0, 0, 0], [1, 0.95, 0.88], [0.84, 0.15, 0.16], [0.6, 0.6, 0.6], [0.85, 0.85, 0.85]]
)


def _images(spelt: str) -> np.ndarray:
    pixels = np.array([list(image) for image in spelt.split()], float)
    return pixels.reshape(len(pixels), math.isqrt(pixels.shape[1]), -1)


def _sheet(axes: Axes, lines: list[tuple[str, np.ndarray]], title: str) -> None:
    """Named lines of images, each image framed."""
    names, images = zip(*lines, strict=True)
    framed = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-1).astype(int)
    pixels = np.vstack([np.hstack(line) for line in framed])
    axes.imshow(
        _PALETTE[pixels], interpolation="nearest", extent=(0, len(framed[0]), len(lines), 0)
    )
    axes.set(title=title, xticks=[], anchor="N")
    axes.set_yticks(np.arange(len(lines)) + 0.5, names)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(False)


def _draw_images(samples: Axes, completed: Axes, rows: pd.DataFrame) -> None:
    """A line for every model, so that none is picked."""
    drawn, redrawn, originals, ruled_out = [], [], None, False
    for row in rows.sort_values(["model", "rank"]).itertuples():
        name = f"{SERIES[row.model][0]}, " * (rows["model"].nunique() > 1) + f"rank {row.rank}"
        drawn.append((name, np.split(_images(row.samples), 2)[0]))
        if row.originals:
            if row.originals != originals:
                redrawn.append(("original", _images(originals := row.originals)))
            images = _images(row.completions)
            upper = images.reshape(len(images), -1)[:, : images[0].size // 2]
            upper[upper != HIDDEN] += 2
            ruled_out |= bool((upper == HIDDEN).any())
            redrawn.append((name, images))
    _sheet(samples, drawn, "Samples")
    if redrawn:
        kind = "training" if rows["dataset"].iloc[0] == BARS else "test"
        title = f"The first {kind} images, with their upper halves redrawn"
        _sheet(
            completed, redrawn, title + "\n(grey: the model rules the lower half out)" * ruled_out
        )


def figures(result: Result) -> dict[str, Figure]:
    groups = list(beside_published(result.frame).groupby("dataset", sort=False))
    figure = Figure(figsize=(10, 6.2 * len(groups)))
    for part, (name, rows) in zip(
        figure.subfigures(len(groups), squeeze=False)[:, 0], groups, strict=True
    ):
        (curve, bonds), (samples, completed) = part.subplots(2, 2, height_ratios=[5, 4])
        for model, points in rows.sort_values("rank").groupby("model"):
            label, colour, marker = SERIES[model]
            curve.plot(
                points["rank"], points["nll"], color=colour, marker=marker, label=f"tnexp, {label}"
            )
        if len(known := rows.dropna(subset="published").sort_values("rank")):
            curve.plot(
                known["rank"],
                known["published"],
                "o:",
                color="0.3",
                mfc="white",
                label="Han et al.",
            )
        curve.axhline(
            rows["floor"].iloc[0], color="black", linestyle="--", label="entropy of the images"
        )
        curve.set(title=literal(name, 40), ylabel="Training NLL (nats per image)")
        rank_axis(curve, rows["rank"])
        curve.legend(fontsize=8)
        draw_bonds(bonds, rows)
        _draw_images(samples, completed, rows)
    return {"": figure}
