"""Holding a Figure 4 result against the paper's values and against our recorded ones."""

from functools import cache

import pandas as pd

from tnexp.data.registry import TABLES, load_dataset
from tnexp.experiments.checks import (
    Findings,
    at_papers_purification,
    cell_name,
    order_faults,
    shapes,
)
from tnexp.experiments.on_tables import table_hash
from tnexp.experiments.published import numbers
from tnexp.experiments.reference import Reference
from tnexp.models.topology import CHAIN
from tnexp.runner.results import Result

KEYS = ["dataset", "model", "rank"]
POINTS, MISSES, GAIN = 432, 2, 0.12
# The paper's dashed lines look rounded to one decimal.
_ROUNDING = 0.05
# The paper's own training must come this close to it, in the mean of at least this many points.
_NEAR, _NEAR_POINTS = 0.1, 24
# pomegranate works in single precision.
_ENGINES_AGREE = 0.01
REFERENCE = Reference("fig4", range(1, 17), KEYS, [KEYS[:2], ["model"]], 1e-4, "nats")


def check(result: Result, findings: Findings) -> None:
    frame, shared, settings = result.frame, paper_rows(result), result.meta["settings"]
    expect = settings["expect"]
    if settings["engine"] == "pomegranate":
        apart = (frame["nll"] - frame["tnexp_nll"]).abs().max(skipna=False)
        findings.judge(
            apart <= _ENGINES_AGREE, f"the two engines are at most {apart:.1e} nats apart"
        )
    elif settings["trainer"] == "search":
        findings.faults += order_faults(frame, ["dataset", *{"topology"} & set(frame)], "nll")
        findings.notes += _by_topology(frame)
    if expect:
        edited = (set(frame["dataset"]) & set(TABLES)) - set(papers_tables(result))
        findings.faults += [f"{name}: not the paper's table" for name in sorted(edited)]
        _networks(shared[shared["rank"].isna()], findings)
    points = shared[shared["rank"].notna()]
    if len(points) and {"paper", "every point"} & set(expect):
        _against_paper(points, findings, 0 if "every point" in expect else MISSES)
    if "near paper" in expect or settings["trainer"] == "sgd":
        _near_paper(points, findings, "near paper" in expect)
    if "reference" in expect:
        REFERENCE.check(values(result), findings)


def papers_tables(result: Result) -> list[str]:
    """The result's data sets that are the paper's, by content as well as by name."""
    data = result.meta["data"]
    return [name for name in TABLES if name in data and data[name] == _original_hash(name)]


@cache
def _original_hash(name: str) -> str:
    return table_hash(load_dataset(name))


def paper_rows(result: Result) -> pd.DataFrame:
    """The rows that the paper has too, with its value in `paper` and its `uncertainty`."""
    frame = at_papers_purification(result.frame).astype({"rank": "Int64"})
    frame = frame[frame["dataset"].isin(papers_tables(result)) & (shapes(frame) == CHAIN)]
    return frame.merge(numbers("paper_fig4").rename(columns={"nll": "paper"}), on=KEYS)


def values(result: Result) -> pd.DataFrame:
    """What the reference records."""
    return paper_rows(result).rename(columns={"nll": "value"})


def _by_topology(frame: pd.DataFrame) -> list[str]:
    """The families in the order of their mean NLL above rank 1, if there is more than chains."""
    searched, lines = frame[frame["rank"] > 1], []
    for shape, rows in searched.groupby("topology", sort=False) if "topology" in frame else ():
        means = rows.groupby("model")["nll"].mean().sort_values()
        order = ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())
        lines.append(f"mean NLL above rank 1, on a {shape}: {order}")
    return lines


def _networks(rows: pd.DataFrame, findings: Findings) -> None:
    for row in rows[(rows["nll"] - rows["paper"]).abs() > _ROUNDING].to_dict("records"):
        findings.faults.append(
            f"{cell_name(row, KEYS)}: {row['nll']:.4f}, the paper has {row['paper']}"
        )


def _against_paper(points: pd.DataFrame, findings: Findings, misses: int) -> None:
    gains = points["paper"] - points["nll"]
    beyond = points[-gains > points["uncertainty"]]
    for row in beyond.to_dict("records"):
        findings.judge(
            len(beyond) <= misses,
            f"{cell_name(row, KEYS)}: {row['nll']:.4f} is above the paper's "
            f"{row['paper']} ± {row['uncertainty']}",
        )
    findings.notes.append(
        f"of {len(points)} points, {(gains >= 0).sum()} are at or below the paper's value, "
        f"{(gains < 0).sum() - len(beyond)} are above it by no more than its reading uncertainty, "
        f"and {len(beyond)} by more"
    )
    line = f"the mean gain on the paper is {gains.mean():.3f} nats"
    if len(searched := gains[points["rank"] > 1]):
        line += f", or {searched.mean():.3f} without rank 1"
    short = len(points) == POINTS and searched.mean() < GAIN
    findings.judge(not short, line + f", which is below {GAIN}" * bool(short))


def _near_paper(points: pd.DataFrame, findings: Findings, required: bool) -> None:
    for name, gaps in (points["nll"] - points["paper"]).groupby(points["model"], sort=False):
        findings.judge(
            not required or len(gaps) < _NEAR_POINTS or abs(gaps.mean()) <= _NEAR,
            f"{name}: {gaps.mean():+.3f} nats from the paper in the mean of {len(gaps)} points, "
            f"which range from {gaps.min():+.2f} to {gaps.max():+.2f}",
        )
