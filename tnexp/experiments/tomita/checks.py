"""Holding the shares of grammatical samples against the published ones."""

import pandas as pd

from tnexp.experiments.checks import Findings
from tnexp.experiments.published import numbers
from tnexp.runner.results import Result


def beside_published(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.merge(numbers("published_tomita"), "left", ["grammar", "length"])


def check(result: Result, findings: Findings) -> None:
    """Those in print are rounded to 0.1%, and so are ours."""
    for row in beside_published(result.frame).itertuples():
        least = row.published if pd.notna(row.published) else 0
        findings.judge(
            least <= round(row.grammatical, 3) <= 1,
            f"grammar {row.grammar}, length {row.length}: {row.grammatical:.2%} are grammatical"
            + f", and {least:.1%} in print" * bool(least),
        )
