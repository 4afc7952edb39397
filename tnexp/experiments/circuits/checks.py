"""Holding the circuits' errors against those that are known to be within reach."""

from tnexp.experiments.checks import Findings
from tnexp.runner.results import Result

# The most that the mean over all pairs may be, and that 0 against 1 may be by SPSA.
_MEANS = {("mnist", "gradient"): 0.05, ("mnist", "noisy"): 0.08, ("iris", "gradient"): 0.05}
_SPSA = 0.01
# No model tells all pairs of digits apart better than this.
_CREDIBLE = 0.001


def check(result: Result, findings: Findings) -> None:
    for (dataset, variant), rows in result.frame.groupby(["dataset", "variant"], sort=False):
        error, pairs = rows["test_error"].mean(), rows["pair"].tolist()
        whole = len(pairs) == (3 if dataset == "iris" else 45)
        least = _CREDIBLE * (len(pairs) == 45)
        most = _SPSA if (dataset, variant, pairs) == ("mnist", "spsa", ["0v1"]) else 0.5
        most = _MEANS.get((dataset, variant), most) if whole else most
        line = f"{dataset}/{variant}: the mean error over {len(pairs)} pair(s) is {error:.2%}"
        findings.judge(least <= error <= most, f"{line}, and {least:.1%} to {most:.0%} is allowed")
