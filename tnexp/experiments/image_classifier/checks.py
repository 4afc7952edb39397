"""Holding errors against what is known to be possible on the two named sets."""

import pandas as pd

from tnexp.experiments.checks import Findings

# No published model errs less than the first. From `_RANK` on, a published MPS meets the second.
_KNOWN, _RANK = {"mnist": (0.001, 0.02), "fashion-mnist": (0.03, 0.12)}, 20


def check(frame: pd.DataFrame, findings: Findings, held_out: str) -> None:
    for row in frame.sort_values("rank").itertuples():
        least, most = _KNOWN.get(row.dataset, (0, 1))
        most = most if row.rank >= _RANK else 1
        findings.judge(
            least <= row.test_error <= most,
            f"{row.dataset}/{row.rank}: the {held_out} error is {row.test_error:.2%}"
            + f", and at most {most:.0%} is allowed" * (most < 1)
            + f"; below {least:.1%} is not credible" * (row.test_error < least),
        )
