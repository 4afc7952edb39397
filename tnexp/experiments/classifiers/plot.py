"""Errors against size and time; a tree's bonds and layers; a learnt feature map."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from tnexp.experiments.classifiers.work import drawn_layers
from tnexp.experiments.image_classifier.checks import held_out_name
from tnexp.plots.style import legend, literal, panels
from tnexp.runner.results import Result

_COLOURS = {
    "linear": "0.6",
    "kernel": "black",
    "mps": "C0",
    "tree_features": "C2",
    "tree": "C1",
    "string_bond": "C3",
    "perceptron": "C4",
}
_AXES = {"n_params": "Parameters", "fit_seconds": "Seconds to fit, on one core"}


def figures(result: Result) -> dict[str, Figure]:
    frame, found = result.frame, {"": _errors(result)}
    models = {result.meta["settings"]["variants"][name]["model"] for name in frame["variant"]}
    for ending, column, draw in (
        ("_bonds", "bonds", _bonds),
        ("_layers", "embedding", _layers),
        ("_feature_map", "feature_map", _map),
    ):
        if column in frame and len(models) == 1:
            found[ending] = draw(frame[frame[column].notna()])
    return found


def _errors(result: Result) -> Figure:
    settings, groups = result.meta["settings"], list(result.frame.groupby("dataset", sort=False))
    figure, grid = panels([literal(name, 40) for name, _ in groups for _ in _AXES], 2, (4.6, 3.6))
    models = {name: variant["model"] for name, variant in settings["variants"].items()}
    for k, axes in enumerate(grid):
        rows, (column, label) = groups[k // 2][1].set_index("variant"), list(_AXES.items())[k % 2]
        for name in filter(rows.index.__contains__, models):
            turn = [other for other in models if models[other] == models[name]].index(name)
            style: dict[str, Any] = {
                "marker": "os^DvP"[turn % 6],
                "color": _COLOURS[models[name]],
                "ms": 7,
            }
            axes.plot(
                rows[column][name],
                rows["test_error"][name],
                ls="",
                label=literal(name, 30),
                **style,
            )
        axes.set(
            xscale="log",
            xlabel=label,
            ylabel=f"{held_out_name(settings['validation']).title()} error",
        )
        axes.set_xlim(rows[column].min() / 6, rows[column].max() * 6)
        axes.set_ylim(0, 1.15 * rows["test_error"].max() or None)
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(figure)
    return figure


def _bonds(rows: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(["The bonds that the data chose"])
    for row in rows.itertuples():
        axes.plot(
            np.arange(len(row.bonds)) + 1,
            row.bonds,
            "o-",
            label=literal(f"{row.dataset}, {row.variant}", 50),
        )
    axes.set(xlabel="Layer", ylabel="Mean size", ylim=(0, None))
    axes.legend(fontsize=8)
    return figure


def _layers(rows: pd.DataFrame) -> Figure:
    layers = drawn_layers(len(rows["bonds"].iloc[0]))
    titles = [
        f"{literal(name)}, {f'layer {k}' if k else 'pixels'}"
        for name in rows["dataset"]
        for k in layers
    ]
    figure, grid = panels(titles, len(layers), (2.8, 2.8))
    for k, row in enumerate(rows.itertuples()):
        for axes, points in zip(
            grid[k * len(layers) :], np.reshape(row.embedding, (len(layers), -1, 2)), strict=False
        ):
            axes.scatter(
                points[:, 0], points[:, 1], s=5, c=row.labels, cmap="tab10", vmin=-0.5, vmax=9.5
            )
            axes.set(xticks=[], yticks=[])
    figure.supxlabel(
        "t-SNE of each layer's messages for held-out images; a colour is a class", fontsize=9
    )
    return figure


def _map(rows: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(["The learnt feature map, at length 1"])
    x = np.linspace(0, 1, 100)
    axes.plot(x, np.cos(np.pi * x / 2), "k:", x, np.sin(np.pi * x / 2), "k:")
    axes.plot([], [], "k:", label="cos and sin of πx/2")
    for k, row in enumerate(rows.itertuples()):
        t = np.interp(x, np.linspace(0, 1, len(row.feature_map)), row.feature_map)
        lines = axes.plot(x, (np.array([1 - t, t]) / np.hypot(1 - t, t)).T, color=f"C{k}")
        lines[0].set_label(literal(f"{row.dataset}, {row.variant}", 50))
    axes.set(xlabel="Grey level x", xticks=[0, 0.25, 0.5, 0.75, 1])
    legend(figure)
    return figure
