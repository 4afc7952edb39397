"""Holding a Figure 4 result against the paper's values and against our recorded ones."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from tnexp.data.registry import TABLES, load_dataset
from tnexp.experiments.base import Findings
from tnexp.experiments.on_tables import table_hash
from tnexp.experiments.published import numbers
from tnexp.runner.results import Result

KEYS = ["dataset", "model", "rank"]
POINTS, MISSES, GAIN = 432, 2, 0.12
# The paper's dashed lines look rounded to one decimal.
_ROUNDING = 0.05
# A cell's tolerance, and a mean's, is this many standard deviations over seeds, plus a floor.
_SIGMAS, _MEAN_SIGMAS, _FLOOR = 6, 4, 1e-4


def papers_tables(result: Result) -> list[str]:
    """The result's data sets that are the paper's, by content as well as by name."""
    data = result.meta["data"]
    return [name for name in TABLES if name in data and data[name] == _original_hash(name)]


@cache
def _original_hash(name: str) -> str:
    return table_hash(load_dataset(name))


def paper_rows(result: Result) -> pd.DataFrame:
    """The rows that the paper has too, with its value in `paper` and its `uncertainty`."""
    frame = result.frame.astype({"rank": "Int64"})
    frame = frame[
        frame["dataset"].isin(papers_tables(result)) & (frame["purification"].fillna(2) == 2)
    ]
    return frame.merge(numbers("paper_fig4").rename(columns={"nll": "paper"}), on=KEYS)


def _where(row: dict) -> str:
    return "/".join(str(row[key]) for key in KEYS if pd.notna(row[key]))


def against_paper(rows: pd.DataFrame, findings: Findings, misses: int = MISSES) -> None:
    networks, points = rows[rows["rank"].isna()], rows[rows["rank"].notna()]
    for row in networks[(networks["nll"] - networks["paper"]).abs() > _ROUNDING].to_dict("records"):
        findings.faults.append(f"{_where(row)}: {row['nll']:.4f}, the paper has {row['paper']}")
    if points.empty:
        return
    above = points[points["nll"] > points["paper"] + points["uncertainty"]]
    (findings.faults if len(above) > misses else findings.notes).extend(
        f"{_where(row)}: {row['nll']:.4f} is above the paper's "
        f"{row['paper']} ± {row['uncertainty']}"
        for row in above.to_dict("records")
    )
    findings.notes.append(
        f"{len(points) - len(above)} of {len(points)} points are at or below the paper's"
    )
    gains = (points["paper"] - points["nll"])[points["rank"] > 1]
    if len(gains):
        short = len(points) == POINTS and gains.mean() < GAIN
        line = f"the mean gain on the paper above rank 1 is {gains.mean():.3f} nats"
        (findings.faults if short else findings.notes).append(
            line + (f", below {GAIN}" if short else "")
        )


def against_reference(rows: pd.DataFrame, findings: Findings) -> None:
    """Each cell within its tolerance either way, and no model worse on average.

    The mean shows a slightly worse optimiser long before any one cell does.
    """
    rows = rows.merge(numbers("reference_fig4").rename(columns={"nll": "reference"}), on=KEYS)
    rows["excess"] = rows["nll"] - rows["reference"]
    for row in rows[rows["excess"].abs() > _SIGMAS * rows["spread"] + _FLOOR].to_dict("records"):
        findings.faults.append(
            f"{_where(row)}: {row['nll']:.4f}, the reference is {row['reference']:.4f} "
            f"± {_SIGMAS * row['spread'] + _FLOOR:.4f}"
        )
    for model, cells in rows.groupby("model", sort=False):
        # `shared` is how much a whole curve's mean varies; a part of a curve varies more.
        allowed = _MEAN_SIGMAS * np.sqrt(11 * (cells["shared"] ** 2).sum()) / len(cells) + _FLOOR
        if cells["excess"].mean() > allowed:
            findings.faults.append(
                f"{model}: on average {cells['excess'].mean():.4f} nats above the reference, "
                f"where {allowed:.4f} is allowed"
            )
    if len(rows):
        findings.notes.append(f"on average {rows['excess'].mean():+.4f} nats from the reference")


def reference_of(runs: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Each cell's mean over runs with different seeds, and two standard deviations.

    A few seeds can all miss a rarer optimum, so `spread` is the largest of the cell's own, its
    curve's and its model's. `shared` is that of the curve's mean, or half the model's if larger.
    """
    frame = pd.concat(runs)
    cells = frame.groupby(KEYS, dropna=False, sort=False)["nll"].agg(nll="mean", own="var")
    means = frame[frame["rank"].fillna(1) > 1].groupby(["dataset", "model", "seed"])["nll"].mean()
    cells = cells.reset_index().join(means.groupby(KEYS[:2]).var().rename("shared"), on=KEYS[:2])
    searched = cells[cells["rank"].fillna(1) > 1]
    pooled = [searched.groupby(by)["own"].transform("mean") for by in (KEYS[:2], "model")]
    cells["spread"] = np.sqrt(np.maximum(searched["own"], np.maximum(*pooled)))
    cells["shared"] = np.sqrt(
        np.maximum(searched["shared"], searched.groupby("model")["shared"].transform("mean") / 4)
    )
    return cells.drop(columns="own").fillna({"spread": 0, "shared": 0}).round(6)
