"""The constructions must be exact, and no fit may be exact below a proven bound."""

from tnexp.experiments.checks import Findings, order_faults
from tnexp.experiments.compression.work import CONSTRUCTED
from tnexp.optimise.objectives import EXACT_KL
from tnexp.runner.results import Result

CAVEAT = (
    "The bounds concern exact representation: neither a failed fit nor a close one proves anything."
)
# The root of `prime_sum` is smooth, so a low rank may well come closer than `EXACT_KL`. There, only
# a KL far below where the optimiser stops contradicts the bound.
_STRICTER = {"prime_sum": 1e-20}


def check(result: Result, findings: Findings) -> None:
    frame = result.frame
    built = frame["status"] == CONSTRUCTED
    below = frame["rank"] < frame["bound"].astype(float)
    exact = frame["kl"] < frame["witness"].map(_STRICTER).where(below).fillna(EXACT_KL)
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
