"""Test NLL on the density-estimation benchmarks, beside published values."""

from matplotlib.figure import Figure

from tnexp.experiments.published import numbers
from tnexp.plots.style import literal, panels
from tnexp.runner.results import Result

_COLOURS = {"ours": "#d62728", "mps": "#f59a1b", "tractable": "0.35"}


def figures(result: Result) -> dict[str, Figure]:
    frame, published = result.frame, numbers("published_debd")
    groups = list(frame.groupby("dataset", sort=False))
    figure, grid = panels([literal(name) for name, _ in groups], size=(4.4, 2.7))
    for (name, rows), axes in zip(groups, grid, strict=True):
        points = [
            (r.test_nll, f"tnexp: {r.model}, rank {r.rank}", "ours") for r in rows.itertuples()
        ]
        points += [
            (r.nll, r.model, r.kind) for r in published[published["dataset"] == name].itertuples()
        ]
        values, labels, kinds = zip(*sorted(points, reverse=True), strict=True)
        axes.scatter(values, range(len(values)), color=[_COLOURS[kind] for kind in kinds], zorder=3)
        axes.set_yticks(range(len(values)), labels, size=8)
        for label, kind in zip(axes.get_yticklabels(), kinds, strict=True):
            label.set_fontweight("bold" if kind == "ours" else "normal")
        axes.locator_params("x", integer=False, nbins=4)
        axes.set_xlabel("Test NLL (nats per row)")
    return {"": figure}
