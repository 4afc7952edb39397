"""The share of grammatical samples against their length."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tnexp.experiments.tomita.checks import beside_published
from tnexp.plots.style import SERIES, legend, panels
from tnexp.runner.results import Result

_RULES = {
    3: "no odd 0s after odd 1s",
    4: "no 000",
    5: "even 0s and 1s",
    6: "0s − 1s = 3k",
    7: "0*1*0*1*",
}


def figures(result: Result) -> dict[str, Figure]:
    groups = list(beside_published(result.frame).sort_values("length").groupby("grammar"))
    figure, grid = panels([f"Tomita {k}: {_RULES[k]}" for k, _ in groups])
    for axes, (_, rows) in zip(grid, groups, strict=True):
        label, colour, marker = SERIES[rows["model"].iloc[0]]
        axes.plot(
            "length", "grammatical", data=rows, color=colour, marker=marker, label=f"tnexp, {label}"
        )
        axes.plot("length", "published", "kx", data=rows, ms=7, label="Miller et al.")
        axes.plot("length", "chance", ":", data=rows, color="0.5", label="Random strings")
        axes.set(
            xlabel="Length", ylabel="Grammatical samples", ylim=(-0.03, 1.05), xticks=rows["length"]
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(figure)
    return {"": figure}
