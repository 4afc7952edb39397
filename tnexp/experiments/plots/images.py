"""Figures for the experiments on images."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter, ScalarFormatter

from tnexp.experiments.plots.style import SERIES, plain


def _bonds(axes: Axes, rows: pd.DataFrame) -> None:
    for row in rows.sort_values("rank").itertuples():
        marker = "o" if len(row.bonds) < 40 else None
        axes.plot(row.bonds, marker=marker, label=f"rank {row.rank}")
    axes.set(title="Bond sizes along the chain", xlabel="Bond", ylabel="Size")
    axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
    axes.legend(fontsize=8, ncols=3, loc="upper center")


def _rank_axis(axes: Axes, ranks: pd.Series) -> None:
    axes.set(xscale="log", xlabel="Rank", xticks=sorted(set(ranks)))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_locator(NullLocator())


def _images(spelt: str) -> np.ndarray:
    pixels = np.array([list(image) for image in spelt.split()], float)
    return pixels.reshape(len(pixels), math.isqrt(pixels.shape[1]), -1)


def _sheet(axes: Axes, lines: list[np.ndarray], title: str) -> None:
    """Lines of images, each framed. A value from 0 to 1 is ink, and from 2 to 3 coloured ink."""
    framed = np.pad(lines, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-1)
    palette = np.array(
        [[1, 1, 1], [0, 0, 0], [1, 0.95, 0.88], [0.84, 0.15, 0.16], [0.85, 0.85, 0.85]]
    )
    axes.imshow(
        palette[np.vstack([np.hstack(line) for line in framed]).astype(int)],
        interpolation="nearest",
    )
    axes.set_title(title)
    axes.set_axis_off()


def born_figure(frame: pd.DataFrame) -> Figure:
    groups = list(frame.groupby("dataset", sort=False))
    figure = Figure(figsize=(10, 5 * len(groups)))
    for part, (name, rows) in zip(
        figure.subfigures(len(groups), squeeze=False)[:, 0], groups, strict=True
    ):
        (curve, bonds), (samples, completed) = part.subplots(2, 2, height_ratios=[5, 2])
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
        curve.set(title=plain(name, 40), ylabel="Training NLL (nats per image)")
        _rank_axis(curve, rows["rank"])
        curve.legend(fontsize=8)
        _bonds(bonds, rows)
        best = rows.loc[rows["nll"].idxmin()]
        _sheet(samples, np.split(_images(best["samples"]), 2), f"Samples at rank {best['rank']}")
        # The model that generalises best does the completing.
        best = rows.loc[rows["test_nll"].idxmin()]
        if best["originals"]:
            drawn = _images(best["completions"])
            drawn[:, : drawn.shape[1] // 2] += 2
            title = f"Test images, and their upper halves redrawn at rank {best['rank']}"
            _sheet(completed, [_images(best["originals"]), drawn], title)
    return figure


def classifier_figure(frame: pd.DataFrame, published: pd.DataFrame, held_out: str) -> Figure:
    groups = list(frame.groupby("dataset", sort=False))
    figure = Figure(figsize=(10, 3.6 * len(groups)))
    for (errors, bonds), (name, rows) in zip(
        figure.subplots(len(groups), 2, squeeze=False), groups, strict=True
    ):
        rows, known = rows.sort_values("rank"), published[published["dataset"] == name]
        errors.plot(
            rows["rank"], rows["test_error"], "o-", color="#1f5fd0", label=f"tnexp, {held_out}"
        )
        errors.plot(
            rows["rank"], rows["train_error"], "s-", color="#9dbcf0", label="tnexp, training"
        )
        for (source, points), dashes in zip(known.groupby("source"), [":", "--"], strict=False):
            style = {"color": "0.3", "linestyle": dashes, "label": source.split(",")[0]}
            if points["rank"].isna().all():
                errors.axhline(points["published"].iloc[0], **style)
            else:
                errors.plot(points["rank"], points["published"], marker="o", mfc="white", **style)
        errors.set(title=plain(name, 40), ylabel="Error", ylim=(0, None))
        errors.yaxis.set_major_formatter(PercentFormatter(1, 0))
        _rank_axis(errors, pd.concat([rows["rank"], known["rank"].dropna()]))
        errors.legend(fontsize=8)
        _bonds(bonds, rows)
    return figure
