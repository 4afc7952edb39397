"""KL against rank on each witness, with the proven bounds."""

import pandas as pd
from matplotlib.figure import Figure

from tnexp.experiments.compression.work import CONSTRUCTED
from tnexp.experiments.separations.checks import CAVEAT
from tnexp.experiments.separations.witnesses import CHAINS
from tnexp.plots.style import LOWEST_KL, curves, kl_axis, legend, panels
from tnexp.runner.results import Result


def figures(result: Result) -> dict[str, Figure]:
    cases = list(result.frame.groupby(["witness", "size"], sort=False))
    titles = [
        f"{name}, N = {size}" if name in CHAINS else f"matrix {name}" for (name, size), _ in cases
    ]
    figure, grid = panels(titles, 6, (2.4, 2.4))
    for k, ((_, rows), axes) in enumerate(zip(cases, grid, strict=True)):
        for place, (curve, style) in enumerate(lines := list(curves(rows))):
            kl, colour = curve["kl"].clip(lower=LOWEST_KL), style["color"]
            # Several families often coincide, so each is drawn a little to one side.
            ranks = curve["rank"] + (shift := 0.06 * (place - (len(lines) - 1) / 2))
            axes.plot(ranks, kl, **style)
            built = curve["status"] == CONSTRUCTED
            axes.plot(ranks[built], kl[built], "*", color=colour, markersize=12, zorder=3)
            if pd.notna(bound := curve["bound"].iloc[0]):
                axes.axvline(bound + shift, color=colour, linestyle=":", linewidth=1.2)
        kl_axis(axes, 1e4, labelled=k % 6 == 0)
        axes.set(ylim=(LOWEST_KL / 10, 3), xlabel="Rank", ylabel="KL (nats)" * (k % 6 == 0))
    grid[-1].plot([], [], "*", color="0.3", markersize=12, label="constructed")
    grid[-1].plot([], [], ":", color="0.3", label="proven bound")
    figure.suptitle(CAVEAT, style="italic", size=10, wrap=True)
    legend(figure)
    return {"": figure}
