"""The paper's colours and markers, and what all figures share."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, ScalarFormatter

from tnexp.data.registry import TABLES
from tnexp.errors import unknown
from tnexp.files import replacing
from tnexp.models.families import FAMILIES

# Each model's label, colour and marker, in the order of the legend. The labels are mathtext.
SERIES = {
    "hmm": ("HMM", "#7fce6e", "o"),
    "mps_real": (r"MPS$_{\mathbb{R}}$", "black", "o"),
    "mps_pos": (r"MPS$_{\mathbb{R}_{\geq 0}}$", "#1b6e2d", "p"),
    "bm_real": (r"BM$_{\mathbb{R}}$", "#f59a1b", "s"),
    "bm_complex": (r"BM$_{\mathbb{C}}$", "#d62728", "v"),
    "lps_real": (r"LPS$_{\mathbb{R}}$", "#8e3ba8", "D"),
    "lps_complex": (r"LPS$_{\mathbb{C}}$", "#1f5fd0", "^"),
}
# Models without a rank are horizontal lines.
LEVELS = {
    "independent": ("Independent columns", "0.55", ":"),
    "chow_liu": ("Chow-Liu tree", "0.35", "-."),
    "bayesnet": ("Bayesian network", "black", "--"),
    "mixture": ("Default mixture", "#00a0a8", "-"),
}
# How a line shows its topology.
_SHAPES: dict[str, dict[str, Any]] = {
    "chain": {},
    "tree": {"linestyle": "--", "markerfacecolor": "white"},
    "star": {"linestyle": ":", "marker": "*", "markersize": 6},
}
LOWEST_KL = 1e-17
_DASHES = ["-", "--", ":", "-."]
_RC: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "0.92",
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 10,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 170,
    "pdf.fonttype": 42,
    "text.usetex": False,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def save(figure: Figure, path: Path) -> None:
    form = path.suffix[1:].lower()
    if form not in ("png", "pdf", "svg"):
        raise unknown("figure format", path.suffix, [".png", ".pdf", ".svg"])
    with replacing(path) as stream:
        figure.savefig(
            stream, format=form, metadata={"CreationDate": None} if form == "pdf" else None
        )


def literal(text: str, longest: int = 20) -> str:
    """A user's text, safe from mathtext and short enough to fit."""
    text = " ".join(text.split())
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")


def dataset_title(name: str, longest: int = 40) -> str:
    return TABLES[name].title if name in TABLES else literal(name, longest)


def panels(
    titles: Sequence[str], across: int = 3, size: tuple[float, float] = (3.4, 2.9)
) -> tuple[Figure, list[Axes]]:
    """A grid of panels, lettered if there are several."""
    across, down = min(across, len(titles)), math.ceil(len(titles) / across)
    width, height = (5.6, 4.0) if len(titles) == 1 else size
    figure, axes = Figure(figsize=(width * across, height * down + 0.45)), []
    for k, title in enumerate(titles):
        axes.append(figure.add_subplot(down, across, k + 1))
        axes[-1].set_title(f"{chr(ord('a') + k % 26)}) {title}" if len(titles) > 1 else title)
        axes[-1].xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    return figure, axes


def kl_axis(axes: Axes, step: float, labelled: bool) -> None:
    axes.set(yscale="log", ylim=(LOWEST_KL / 2, 1.5))
    axes.yaxis.set_major_locator(LogLocator(step, numticks=10))
    axes.minorticks_off()
    axes.tick_params(labelleft=labelled)


def rank_axis(axes: Axes, ranks: pd.Series) -> None:
    axes.set(xscale="log", xlabel="Rank", xticks=sorted(set(ranks)))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_locator(NullLocator())


def draw_bonds(axes: Axes, rows: pd.DataFrame) -> None:
    for row in rows.sort_values("rank").itertuples():
        marker = "o" if len(row.bonds) < 40 else None
        axes.plot(row.bonds, marker=marker, label=f"rank {row.rank}")
    axes.set(title="Bond sizes along the chain", xlabel="Bond", ylabel="Size")
    axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(fontsize=8, ncols=4, loc="upper center")


def curves(frame: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """The rows of each family and purification size, with the style of their line."""
    sizes = sorted(frame["purification"].dropna().unique())
    for k, name in enumerate(dict.fromkeys([*SERIES, *FAMILIES])):
        label, colour, marker = SERIES.get(name, (literal(name), f"C{k}", "X"))
        for size, rows in frame[frame["model"] == name].groupby("purification", dropna=False):
            style = {"label": label, "color": colour, "marker": marker, "linestyle": "-"}
            if pd.notna(size) and sizes != [2]:
                style["label"] += f", μ = {size}"
                style["linestyle"] = _DASHES[sizes.index(size) % len(_DASHES)]
            yield rows.sort_values("rank"), style


def draw_models(axes: Axes, frame: pd.DataFrame, value: str) -> None:
    """`value` against the rank for each model, averaged over repeats such as splits."""
    for name, (label, colour, dashes) in LEVELS.items():
        if len(level := frame.loc[frame["model"] == name, value]):
            heuristic = frame.loc[level.index, "status"].str.contains("heuristic").any()
            label += " (heuristic)" * bool(heuristic)
            axes.axhline(level.mean(), label=label, color=colour, linestyle=dashes)
    found = list(frame.groupby("topology", sort=False)) if "topology" in frame else []
    for shape, of_shape in found or [("chain", frame)]:
        for rows, style in curves(of_shape):
            means, label = rows.groupby("rank")[value].mean(), style.pop("label")
            axes.plot([], [], **style, label=label)
            axes.plot(means.index.to_numpy(int), means.to_numpy(), **style | _SHAPES[shape])
    for shape, _ in found:
        style = {"marker": "o", "color": "0.3", "label": f"on a {shape}"}
        axes.plot([], [], **style | _SHAPES[shape])
    axes.set_xlabel("Rank")


def legend(figure: Figure) -> None:
    """One legend below all panels."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
    # About the inches that an entry takes: its line, and its letters outside formulas.
    inches = sum(0.9 + 0.08 * len(re.sub(r"\$.*\$", "", label)) for label in entries)
    columns = math.ceil(len(entries) / math.ceil(inches / figure.get_figwidth()))
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=columns, columnspacing=1.4
    )
