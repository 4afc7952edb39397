"""Holding a Figure 3 result against the paper's means and against our numbers for each tensor."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tnexp.experiments.base import Findings
from tnexp.experiments.published import numbers

KEYS = ["shape", "model", "rank"]
TENSORS, EXACT, EXACT_SHARE = 50, 1e-12, 0.7
# Decades allowed above the paper's value and uncertainty, since our tensors are not theirs.
_MARGIN, _TOP_MARGIN = 0.1, 0.3
# A tolerance is this many standard deviations over seeds, plus a floor, in decades.
_SIGMAS, _FLOOR = 5, 0.02
# A seed now and then finds an optimum that the recorded seeds did not. This share of the cells
# may lie outside their tolerance, by this many decades at most.
_RARE, _RARE_DECADES = 0.001, 0.15


def _paper() -> pd.DataFrame:
    """The paper's values; `exact` counts the ranks up to this one at which it is exact."""
    paper = numbers("paper_fig3").sort_values(KEYS)
    paper["exact"] = (paper["log10_kl"] < -13).groupby([paper["shape"], paper["model"]]).cumsum()
    paper["top"] = paper["rank"] >= paper.groupby("shape")["rank"].transform("max") - 1
    return paper


def _decades(kl: pd.Series) -> pd.Series:
    return kl.clip(lower=EXACT).apply(np.log10)


def against_paper(frame: pd.DataFrame, findings: Findings) -> None:
    cells = frame.assign(solved=frame["kl"] < EXACT).groupby(KEYS, as_index=False, sort=False)
    means = cells.agg(kl=("kl", "mean"), solved=("solved", "mean"), tensors=("kl", "size"))
    means = means[means["tensors"] >= TENSORS].merge(_paper(), on=KEYS)
    if means.empty:
        findings.notes.append(f"the paper's means are over {TENSORS} tensors, so they do not apply")
        return
    before = len(findings.faults)
    for row in means.to_dict("records"):
        where, ours = "/".join(str(row[key]) for key in KEYS), np.log10(max(row["kl"], 1e-30))
        line = f"{where}: log10 mean KL {ours:.2f}, the paper has {row['log10_kl']:.2f}"
        allowed = row["log10_kl"] + row["uncertainty"] + (_TOP_MARGIN if row["top"] else _MARGIN)
        if row["exact"] == 1 and row["solved"] < 1:
            line += f"; {row['solved']:.0%} of the tensors are exact"
            (findings.faults if row["solved"] < EXACT_SHARE else findings.notes).append(line)
        elif ours > (np.log10(EXACT) if row["exact"] else allowed):
            findings.faults.append(line)
    met = len(means) - (len(findings.faults) - before)
    findings.notes.append(f"{met} of {len(means)} means meet the paper's")


def against_reference(frame: pd.DataFrame, findings: Findings) -> None:
    """Each tensor's KL within its tolerance either way, and no model worse on average.

    At the paper's first exact rank a search either solves a tensor or does not, so that rank is
    judged only by the share that it solves.
    """
    rows = frame.merge(numbers("reference_fig3"), on=["instance", *KEYS])
    rows = rows.merge(_paper().query("exact != 1")[KEYS], on=KEYS)
    rows["excess"] = _decades(rows["kl"]) - rows["log10_kl"]
    rows["allowed"] = _SIGMAS * rows["spread"] + _FLOOR
    beyond = rows["excess"].abs() - rows["allowed"]
    rare = (beyond > 0).sum() <= max(2, _RARE * len(rows)) and not (beyond > _RARE_DECADES).any()
    (findings.notes if rare else findings.faults).extend(
        f"{row['shape']}/{row['instance']}/{row['model']}/{row['rank']}: "
        f"log10 KL {row['excess'] + row['log10_kl']:.3f}, "
        f"the reference is {row['log10_kl']:.3f} ± {row['allowed']:.3f}"
        for row in rows[beyond > 0].to_dict("records")
    )
    rows["score"] = _SIGMAS * rows["excess"] / rows["allowed"]
    for model, cells in rows[rows["log10_kl"] > np.log10(EXACT)].groupby("model", sort=False):
        if cells["score"].mean() > 0.25 + 3 / np.sqrt(len(cells)):
            findings.faults.append(
                f"{model}: on average {cells['score'].mean():.1f} spreads above the reference"
            )
    if len(rows):
        findings.notes.append(f"{len(rows):,} cells were held against the reference")


def reference_of(runs: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Each tensor's mean log10 KL over seeds, and a spread for its shape, model and rank.

    Local optima have heavy tails, so the spread is the standard deviation of the tensor that
    varies most, not of a typical one.
    """
    frame = pd.concat(runs)
    cells = frame.assign(kl=_decades(frame["kl"])).groupby(["instance", *KEYS], as_index=False)
    table = cells.agg(log10_kl=("kl", "mean"), spread=("kl", "std"))
    table["spread"] = table.groupby(KEYS)["spread"].transform("max")
    return table.round(3)
