"""Holding errors against what is known to be possible on the two named sets."""

from tnexp.experiments.checks import Findings
from tnexp.runner.results import Result

# No published model errs less than the first. From `_RANK` on, a published MPS meets the second.
_KNOWN, _RANK = {"mnist": (0.001, 0.02), "fashion-mnist": (0.03, 0.12)}, 20


def held_out_name(validation: int) -> str:
    return "validation" if validation else "test"


def check(result: Result, findings: Findings) -> None:
    held_out = held_out_name(result.meta["settings"]["validation"])
    for row in result.frame.sort_values("rank").itertuples():
        least, most = _KNOWN.get(row.dataset, (0, 1))
        most = most if row.rank >= _RANK else 1
        findings.judge(
            least <= row.test_error <= most,
            f"{row.dataset}/{row.rank}: the {held_out} error is {row.test_error:.2%}"
            + f", and at most {most:.0%} is allowed" * (most < 1)
            + f"; below {least:.1%} is not credible" * (row.test_error < least),
        )
