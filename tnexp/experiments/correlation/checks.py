"""Holding correlation lengths against the one that is known."""

from scipy.stats import entropy

from tnexp.experiments.checks import Findings
from tnexp.experiments.correlation.work import TRUE_LENGTH, TWO_STATES, WRONG
from tnexp.runner.results import Result

_ALLOWED, _LEAST_NLL = 0.1, entropy([WRONG, 1 - WRONG])


def check(result: Result, findings: Findings) -> None:
    for row in result.frame.itertuples():
        name, length = f"{row.dataset}/{row.model}/{row.rank}", row.correlation_length
        if row.dataset == TWO_STATES and not row.valid_nll > _LEAST_NLL:
            findings.faults.append(f"{name}: its NLL is below the entropy of the wrong symbols")
        if row.dataset == TWO_STATES and row.rank > 1:
            gap = length / TRUE_LENGTH - 1
            line = f"{name}: {length:.3g}, which is {gap:+.1%} from the truth"
            findings.judge(abs(gap) <= _ALLOWED, line)
        elif not length >= 0:
            findings.faults.append(f"{name}: {length} is no length")
