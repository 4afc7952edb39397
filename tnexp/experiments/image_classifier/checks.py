"""Holding errors against what is known to be possible on the two named sets."""

from tnexp.experiments.checks import Findings
from tnexp.runner.results import Result

# No published model errs less than the first. From `_RANK` on, a published MPS meets the second.
KNOWN, _RANK = {"mnist": (0.001, 0.02), "fashion-mnist": (0.03, 0.12)}, 20


def held_out_name(validation: int) -> str:
    return "validation" if validation else "test"


def judge_error(
    findings: Findings, name: str, error: float, limits: tuple[float, float], settings: dict
) -> None:
    least, most = limits
    findings.judge(
        least <= error <= most,
        f"{name}: the {held_out_name(settings['validation'])} error is {error:.2%}"
        + f", and at most {100 * most:g}% is allowed" * (most < 1)
        + f"; below {least:.1%} is not credible" * (error < least),
    )


def check(result: Result, findings: Findings) -> None:
    for row in result.frame.sort_values("rank").itertuples():
        least, most = KNOWN.get(row.dataset, (0, 1))
        limits = least, most if row.rank >= _RANK else 1
        judge_error(
            findings, f"{row.dataset}/{row.rank}", row.test_error, limits, result.meta["settings"]
        )
