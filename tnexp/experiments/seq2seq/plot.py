"""Each task's errors, and the rank that it took."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tnexp.plots.style import legend
from tnexp.runner.results import Result

_BARS = {
    "test_error": ("Matrix product operator", "#1f5fd0"),
    "classifier_error": ("Random forest on 13 cells", "0.6"),
}


def figures(result: Result) -> dict[str, Figure]:
    frame, places = result.frame, np.arange(len(result.frame))
    figure = Figure(figsize=(7, 1.2 + 0.4 * len(frame)))
    axes = figure.add_subplot()
    for shift, (column, (label, colour)) in zip((-0.2, 0.2), _BARS.items(), strict=True):
        bars = axes.barh(places + shift, frame[column], 0.38, color=colour, label=label)
        axes.bar_label(
            bars,
            fmt=lambda share: f"{share:.3%}" if share else "none",
            padding=3,
            fontsize=8,
            color=colour,
        )
    axes.set_yticks(places, frame["task"] + " (rank " + frame["rank"].astype(str) + ")")
    axes.set(xlabel="Wrong cells in new inputs", ylim=(len(frame) - 0.5, -0.5))
    axes.set_xscale("symlog", linthresh=1e-4)
    axes.set(xlim=(0, 3), axisbelow=True)
    axes.xaxis.set_major_formatter(PercentFormatter(1, 2))
    legend(figure)
    return {"": figure}
