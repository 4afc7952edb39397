"""Each model's decay beside the data's."""

from matplotlib.figure import Figure

from tnexp.experiments.correlation.work import TRUE_LENGTH, TWO_STATES
from tnexp.plots import decay
from tnexp.plots.style import dataset_title, panels
from tnexp.runner.results import Result

_TITLES = {TWO_STATES: f"A noisy two-state chain, ξ = {TRUE_LENGTH:.3g}", "text": "English text"}
_DASHES = ["-", "--", ":", "-."]


def figures(result: Result) -> dict[str, Figure]:
    groups = list(result.frame.groupby("dataset", sort=False))
    ranks = sorted({*result.frame["rank"]})
    figure, grid = panels(
        [_TITLES.get(name, dataset_title(name)) for name, _ in groups], size=(4.2, 4.4)
    )
    for axes, (_, rows) in zip(grid, groups, strict=True):
        decay.draw_data(
            axes, rows.iloc[0][["distances", "observed"]], max(rows["strengths"], key=len)
        )
        for row in rows.itertuples():
            dashes = _DASHES[(len(ranks) - 1 - ranks.index(row.rank)) % len(_DASHES)]
            decay.draw_model(
                axes, row.model, row.rank, row.strengths, row.correlation_length, dashes
            )
        axes.legend(fontsize=8, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.17))
    return {"": figure}
