"""An automaton that the operator can hold must be learnt exactly, and its noise too."""

from tnexp.experiments.checks import Findings
from tnexp.runner.results import Result

# The NLL may lie this share away from the entropy of the noise.
_ALLOWED = 0.01


def check(result: Result, findings: Findings) -> None:
    for row in result.frame.itertuples():
        line = f"{row.task}: {row.test_error:.3%} of the cells are wrong"
        findings.judge(
            row.test_error == 0, f"{line}; the classifier has {row.classifier_error:.3%}"
        )
        if row.noise_entropy:
            gap = row.test_nll / row.noise_entropy - 1
            findings.judge(
                abs(gap) <= _ALLOWED, f"{row.task}: the NLL is {gap:+.2%} from the noise's entropy"
            )
