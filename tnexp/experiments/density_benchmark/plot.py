"""Test NLL on the density-estimation benchmarks, beside published values."""

import numpy as np
from matplotlib.figure import Figure

from tnexp.experiments.density_benchmark.checks import beside_published
from tnexp.plots.style import legend, literal
from tnexp.runner.results import Result

_SERIES = {
    "test_nll": ("tnexp", "#d62728", "o"),
    "hclt": ("Hidden Chow-Liu tree, published", "0.35", "x"),
    "mps": ("Best published MPS", "#f59a1b", "s"),
}


def figures(result: Result) -> dict[str, Figure]:
    """Each set's distance from its best published value, on a scale that is linear near 0."""
    frame = beside_published(result.frame)
    figure, places = Figure(figsize=(8, 1.7 + 0.25 * len(frame))), np.arange(len(frame))
    axes = figure.add_subplot()
    axes.axvline(0, color="black", linewidth=0.8)
    for name, (label, colour, marker) in _SERIES.items():
        gaps = 100 * (frame[name] / frame["best"] - 1)
        axes.plot(gaps, places, marker, color=colour, label=label, zorder=3 + (name == "test_nll"))
    several = frame["dataset"].duplicated().any()
    labels = [
        f"{literal(row.dataset)}{f', {row.model}/{row.rank}' * bool(several)}: {row.test_nll:.3f}"
        for row in frame.itertuples()
    ]
    axes.set_yticks(places, labels)
    axes.set_xscale("symlog", linthresh=2, linscale=1.5)
    axes.set_xticks(ticks := [-10, -5, -2, -1, 0, 1, 2, 5, 10, 20, 50], list(map(str, ticks)))
    axes.set(ylim=(len(frame) - 0.5, -0.5), xlabel="Test NLL above the best published value (%)")
    legend(figure)
    return {"": figure}
