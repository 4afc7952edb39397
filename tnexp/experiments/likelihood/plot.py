"""Figure 4, and its points beside the paper's."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from tnexp.experiments.likelihood.checks import paper_rows
from tnexp.plots.style import curves, dataset_title, draw_models, legend, panels
from tnexp.runner.results import Result

_PAPER: dict[str, Any] = {"linestyle": ":", "markerfacecolor": "white"}


def figures(result: Result) -> dict[str, Figure]:
    found, shared = {"": nll_against_rank(result.frame)}, paper_rows(result)
    settings = result.meta["settings"]
    if (settings["expect"] or settings["trainer"] == "sgd") and shared["rank"].notna().any():
        found["_vs_paper"] = beside_paper(shared)
    return found


def nll_against_rank(frame: pd.DataFrame) -> Figure:
    names = list(frame["dataset"].unique())
    figure, grid = panels([dataset_title(name) for name in names])
    for name, axes in zip(names, grid, strict=True):
        draw_models(axes, rows := frame[frame["dataset"] == name], "nll")
        if "tnexp_nll" in rows and len(hmm := rows.dropna(subset="rank")):
            axes.plot(hmm["rank"], hmm["tnexp_nll"], "k+", markersize=8, label="tnexp, same start")
            speed = hmm["engine_seconds"].sum() / hmm["tnexp_seconds"].sum()
            note = f"pomegranate takes\n{speed:,.0f} times as long"
            axes.text(0.97, 0.95, note, transform=axes.transAxes, ha="right", va="top")
    for axes in grid[::3]:
        axes.set_ylabel("Training NLL (nats per row)")
    legend(figure)
    return figure


def beside_paper(rows: pd.DataFrame) -> Figure:
    """For each table, both sets of points above and their difference below."""
    names = list(rows["dataset"].unique())
    figure, grid = panels([dataset_title(name) for name in names], size=(3.6, 4.1))
    for k, (name, whole) in enumerate(zip(names, grid, strict=True)):
        spec = whole.get_subplotspec()
        assert spec is not None
        halves = spec.subgridspec(2, 1, height_ratios=[5, 3])
        whole.set_subplotspec(halves[0])
        below = figure.add_subplot(halves[1], sharex=whole)
        below.axhline(0, color="black", linewidth=0.8)
        for curve, style in curves(rows[rows["dataset"] == name]):
            ranks = curve["rank"].to_numpy(int)
            unnamed: dict[str, Any] = {**style, "label": None}
            whole.plot(ranks, curve["nll"], **style)
            whole.plot(ranks, curve["paper"], **{**unnamed, **_PAPER}, zorder=1.9)
            below.plot(ranks, curve["nll"] - curve["paper"], **unnamed, markersize=3)
        whole.tick_params(labelbottom=False)
        below.set_xlabel("Rank")
        if k % 3 == 0:
            whole.set_ylabel("Training NLL (nats per row)")
            below.set_ylabel("tnexp − paper")
    grid[-1].plot([], [], "o-", color="0.3", label="tnexp")
    grid[-1].plot([], [], "o:", color="0.3", markerfacecolor="white", label="paper")
    legend(figure)
    return figure
