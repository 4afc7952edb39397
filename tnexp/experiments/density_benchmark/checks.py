"""Holding test NLLs against the published ones."""

import pandas as pd

from tnexp.experiments.checks import Findings
from tnexp.experiments.published import numbers
from tnexp.runner.results import Result

# On these two, the published MPS values are close to the best of any model, and 0.2% is allowed.
_SLACK = {"nltcs": 0.002, "dna": 0.002}
# Published records move by a per cent or two. A gain of this share would be a fault or a leak.
_TOO_GOOD = 0.1


def beside_published(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows, with the lowest published NLL of an `mps`, and of any `tractable` model."""
    lowest = numbers("published_debd").pivot_table("nll", "dataset", "kind", aggfunc="min")
    return frame.join(lowest, on="dataset")


def check(result: Result, findings: Findings) -> None:
    chosen = result.frame.sort_values("valid_nll").drop_duplicates("dataset").sort_index()
    for row in beside_published(chosen).dropna(subset="mps").itertuples():
        gap = row.test_nll / row.tractable - 1
        findings.judge(
            gap > -_TOO_GOOD and row.test_nll <= row.mps * (1 + _SLACK.get(row.dataset, 0)),
            f"{row.dataset}: {row.test_nll:.3f}, which is {row.test_nll / row.mps - 1:+.1%} from "
            f"the lowest published value that we list for an MPS, and {gap:+.1%} from that for any "
            "tractable model",
        )
