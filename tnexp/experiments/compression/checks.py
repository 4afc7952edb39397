"""Holding a Figure 3 result against the paper's means and against our recorded numbers."""

import math

import numpy as np
import pandas as pd

from tnexp.experiments.checks import Findings, at_papers_purification, cell_name, order_faults
from tnexp.experiments.published import numbers
from tnexp.experiments.reference import Reference
from tnexp.runner.results import Result

KEYS = ["shape", "model", "rank"]
TENSORS, SOLVED = 50, 1e-12
# Wherever the paper is exact, every tensor must be, but for this share in this one place.
_UNSOLVED = {("binary8", "lps_real", 6): 0.04}
# Decades allowed above the paper's value and uncertainty, since our tensors are not theirs; more
# at the two highest ranks, where a few tensors make the mean.
_MARGIN, _TOP_MARGIN = 0.1, 0.3
# Our optima are better than the paper's, but not by this many decades.
_TOO_GOOD = 1
# `mps_real` draws no random numbers, yet on another processor a tensor has moved by 0.028 decades.
REFERENCE = Reference("fig3", range(1, 7), ["instance", *KEYS], [KEYS], 1e-3, "decades", 0.03)


def check(result: Result, findings: Findings) -> None:
    expect, rows = result.meta["settings"]["expect"], _beside_paper(result)
    findings.faults += order_faults(result.frame, ["shape", "instance"], "kl", tensor=True)
    if expect:
        _exact_shares(rows[rows["exact"]], findings)
    if "paper" in expect:
        _means(rows[~rows["exact"]], findings)
    if "reference" in expect and result.meta["settings"]["tensor_seed"] == 0:
        REFERENCE.check(values(result), findings)
    elif "reference" in expect:
        findings.notes.append("the reference is for tensor_seed 0, so it does not apply")


def _beside_paper(result: Result) -> pd.DataFrame:
    paper, frame = numbers("paper_fig3"), result.frame.astype({"rank": "Int64"})
    paper["exact"] = paper["log10_kl"] < -13
    paper["top"] = paper["rank"] >= paper.groupby("shape")["rank"].transform("max") - 1
    return at_papers_purification(frame).merge(paper, on=KEYS)


def values(result: Result) -> pd.DataFrame:
    """What the reference records. Where the paper is exact, shares are judged instead."""
    rows = _beside_paper(result).query("not exact")
    return rows.assign(value=np.log10(rows["kl"].clip(lower=SOLVED)))


def _log_mean(rows: pd.DataFrame) -> float:
    return np.log10(max(rows["kl"].mean(), 1e-30))


def _compared(rows: pd.DataFrame) -> str:
    first = rows.iloc[0]
    return (
        f"{cell_name(first, KEYS)}: log10 of the mean KL is "
        f"{_log_mean(rows):.2f}, and the paper's {first['log10_kl']:.2f}"
    )


def _exact_shares(rows: pd.DataFrame, findings: Findings) -> None:
    points, whole = rows.groupby(KEYS, sort=False), 0
    for place, tensors in points:
        unsolved, allowed = (~(tensors["kl"] < SOLVED)).sum(), _UNSOLVED.get(place, 0)
        whole += not unsolved
        if unsolved:
            findings.judge(
                unsolved <= (most := math.ceil(allowed * len(tensors))),
                f"{_compared(tensors)}; {unsolved} of {len(tensors)} tensors are not exact, "
                f"and {most} may be so",
            )
    if points.ngroups:
        findings.notes.append(
            f"at {whole} of the {points.ngroups} points where the paper is exact, every tensor's "
            f"KL is below {SOLVED:g}"
        )


def _means(rows: pd.DataFrame, findings: Findings) -> None:
    points = [tensors for _, tensors in rows.groupby(KEYS, sort=False) if len(tensors) >= TENSORS]
    gaps, over = [], []
    for tensors in points:
        paper = tensors.iloc[0]
        gaps.append(gap := _log_mean(tensors) - paper["log10_kl"])
        over.append(gap - paper["uncertainty"])
        if not (gap > -_TOO_GOOD and over[-1] <= (_TOP_MARGIN if paper["top"] else _MARGIN)):
            findings.faults.append(_compared(tensors))
    if not points:
        findings.notes.append(f"the paper's means are over {TENSORS} tensors, so they do not apply")
        return
    below, beyond = sum(gap <= 0 for gap in gaps), sum(gap > 0 for gap in over)
    findings.notes.append(
        f"of the {len(points)} means where the paper is not exact, {below} are at or below its "
        f"value, {len(points) - below - beyond} are above it by no more than its reading "
        f"uncertainty, and {beyond} by more" + f" (up to {max(over):.3f} decades)" * bool(beyond)
    )
