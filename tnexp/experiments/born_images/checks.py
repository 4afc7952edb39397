"""Holding training NLLs against those of Han et al., and against the known optimum."""

import pandas as pd

from tnexp.data.benchmarks import BARS
from tnexp.experiments.checks import Findings
from tnexp.experiments.published import numbers
from tnexp.runner.results import Result

# Bars and stripes fit exactly at this rank, and must then come this close to their entropy.
_BARS_RANK, _BARS_GAP = 16, 1e-3
# A real Born machine that gains this share on Han et al. at their rank would be a fault.
_TOO_GOOD = 0.2


def beside_published(frame: pd.DataFrame) -> pd.DataFrame:
    published = numbers("published_images").query("measure == 'nll'").astype({"rank": int})
    return frame.join(published.set_index(["dataset", "rank"])["published"], on=["dataset", "rank"])


def check(result: Result, findings: Findings) -> None:
    for row in beside_published(result.frame).itertuples():
        line = f"{row.model}/{row.rank}: the training NLL is {row.nll:.4f}"
        if row.dataset == BARS and row.rank >= _BARS_RANK:
            passed = abs(row.nll - row.floor) <= _BARS_GAP
            findings.judge(passed, f"{line}, and the optimum {row.floor:.4f}")
        elif pd.notna(row.published):
            least = (1 - _TOO_GOOD) * row.published if row.model == "bm_real" else row.floor
            findings.judge(
                least <= row.nll <= row.published, f"{line}; Han et al. have {row.published}"
            )
