"""A classifier's error against its rank, and its bonds."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tnexp.experiments.image_classifier.checks import held_out_name
from tnexp.experiments.published import numbers
from tnexp.plots.style import draw_bonds, literal, rank_axis
from tnexp.runner.results import Result


def figures(result: Result) -> dict[str, Figure]:
    published = numbers("published_images").query("measure == 'test_error'")
    held_out = held_out_name(result.meta["settings"]["validation"])
    groups = list(result.frame.groupby("dataset", sort=False))
    figure = Figure(figsize=(10, 3.6 * len(groups)))
    for (errors, bonds), (name, rows) in zip(
        figure.subplots(len(groups), 2, squeeze=False), groups, strict=True
    ):
        rows, known = rows.sort_values("rank"), published[published["dataset"] == name]
        errors.plot(
            rows["rank"], rows["test_error"], "o-", color="#1f5fd0", label=f"tnexp, {held_out}"
        )
        errors.plot(
            rows["rank"], rows["train_error"], "s-", color="#9dbcf0", label="tnexp, training"
        )
        for (source, points), dashes in zip(known.groupby("source"), [":", "--"], strict=False):
            style = {"color": "0.3", "linestyle": dashes, "label": source.split(",")[0]}
            if points["rank"].isna().all():
                errors.axhline(points["published"].iloc[0], **style)
            else:
                errors.plot(points["rank"], points["published"], marker="o", mfc="white", **style)
        errors.set(title=literal(name, 40), ylabel="Error", ylim=(0, None))
        errors.yaxis.set_major_formatter(PercentFormatter(1, 0))
        rank_axis(errors, pd.concat([rows["rank"], known["rank"].dropna()]))
        errors.legend(fontsize=8)
        draw_bonds(bonds, rows)
    return {"": figure}
