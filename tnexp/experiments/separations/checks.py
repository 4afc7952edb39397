"""The constructions must be exact, and no fit may be exact below a proven bound."""

import pandas as pd

from tnexp.experiments.checks import Findings, order_faults
from tnexp.experiments.compression.work import CONSTRUCTED
from tnexp.training.target import EXACT

CAVEAT = (
    "The bounds concern exact representation: neither a failed fit nor a close one proves anything."
)
# The root of `prime_sum` is smooth, so a low rank may well come closer than `EXACT`. There, only
# a KL far below where the optimiser stops contradicts the bound.
_EXACT = {"prime_sum": 1e-20}


def check(frame: pd.DataFrame, findings: Findings) -> None:
    built = frame["status"] == CONSTRUCTED
    below = frame["rank"] < frame["bound"].astype(float)
    exact = frame["kl"] < frame["witness"].map(_EXACT).where(below).fillna(EXACT)
    for row in frame[built & ~exact].itertuples():
        findings.faults.append(
            f"{row.witness}/{row.size}/{row.model}: the construction has KL {row.kl:.3g}"
        )
    for row in frame[below & exact].itertuples():
        findings.faults.append(
            f"{row.witness}/{row.size}/{row.model}/{row.rank}: KL {row.kl:.3g}, "
            f"but it is proven that an exact fit needs rank {row.bound}"
        )
    findings.faults += order_faults(frame[~built], ["witness", "size"], "kl", tensor=True)
    findings.notes.append(
        f"{(built & exact).sum()} of {built.sum()} constructions are exact, and "
        f"{(below & ~exact).sum()} of the {below.sum()} fits below a proven bound are not. {CAVEAT}"
    )
