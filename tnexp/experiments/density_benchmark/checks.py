"""Holding test NLLs against the published ones."""

import pandas as pd

from tnexp.experiments.checks import Findings
from tnexp.experiments.published import numbers
from tnexp.runner.results import Result

# On these two, the published MPS values are close to the best of any model, and 0.2% is allowed.
_SLACK = {"nltcs": 0.002, "dna": 0.002}
# Published records move by a per cent or two. A gap of this share would be a fault, or a leak.
_INCREDIBLE = 0.1


def beside_published(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows, with the `best` published NLL, that of an `hclt`, and the lowest of an `mps`."""
    lowest = numbers("published_debd").pivot_table("nll", "dataset", "kind", aggfunc="min")
    return frame.join(lowest, on="dataset")


def check(result: Result, findings: Findings) -> None:
    chosen = result.frame.sort_values("valid_nll").drop_duplicates("dataset").sort_index()
    known = beside_published(chosen).dropna(subset="best")
    for row in known.itertuples():
        gap, listed = row.test_nll / row.best - 1, pd.notna(row.mps)
        most = (
            row.mps * (1 + _SLACK.get(row.dataset, 0)) if listed else row.best * (1 + _INCREDIBLE)
        )
        findings.judge(
            row.best * (1 - _INCREDIBLE) < row.test_nll <= most,
            f"{row.dataset}: {row.test_nll:.3f}, which is {gap:+.2%} from the best published value"
            + f", and {row.test_nll / row.mps - 1:+.1%} from that for an MPS" * listed,
        )
    if len(known):
        findings.notes.append(
            f"{(known['test_nll'] <= known['best']).sum()} of {len(known)} are at or below the "
            f"best published value; the means are {known['test_nll'].mean():.3f} and "
            f"{known['best'].mean():.3f}"
        )
