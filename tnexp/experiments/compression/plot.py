"""Figure 3."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tnexp.plots.style import LOWEST_KL, curves, kl_axis, legend, panels
from tnexp.runner.results import Result

# Each shape's title, and where the paper's parameter axis ends.
_SHAPES = {"matrix20": ("20 × 20 matrix", 800), "binary8": ("8 binary variables", 3000)}


def figures(result: Result) -> dict[str, Figure]:
    frame = result.frame
    views = [(shape, x) for shape in frame["shape"].unique() for x in ("rank", "n_params")]
    figure, grid = panels([_SHAPES[shape][0] for shape, _ in views], 4, (2.9, 3.3))
    for (shape, x), axes in zip(views, grid, strict=True):
        for rows, style in curves(frame[frame["shape"] == shape]):
            kl = rows.groupby(x)["kl"].agg(["mean", "std"])
            places, means = kl.index.to_numpy(int), kl["mean"].clip(lower=LOWEST_KL)
            axes.plot(places, means, **style, markersize=3.5)
            # As in the paper: one standard deviation, and none for an exact fit.
            # A log axis has no room for a lower half that reaches 0.
            spread = kl["std"].where(means > 1e-12)
            bars = spread.where(spread < means, 0), spread
            axes.errorbar(
                places, means, bars, fmt="none", ecolor=style["color"], elinewidth=0.7, alpha=0.6
            )
        kl_axis(axes, 100, labelled=axes is grid[0])
        axes.set_xlabel("Rank")
        if x == "n_params":
            end = min(axes.get_xlim()[1], 1.03 * _SHAPES[shape][1])
            axes.set(xlabel="Real parameters", xlim=(0, end))
            axes.xaxis.set_major_locator(MaxNLocator(4))
    grid[0].set_ylabel("Mean KL divergence (nats)")
    legend(figure)
    return {"": figure}
