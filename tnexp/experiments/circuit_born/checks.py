"""With all qubits joined, two layers can hold bars and stripes exactly."""

import math

from tnexp.experiments.checks import Findings
from tnexp.experiments.circuit_born.work import PATTERNS
from tnexp.runner.results import Result


def check(result: Result, findings: Findings) -> None:
    if len(rows := result.frame.query("variant == 'all' and layers >= 2")):
        gap = rows["nll"].min() - math.log(len(PATTERNS))
        findings.judge(
            gap < 0.01, f"with all qubits joined, the NLL is {abs(gap):.4f} from its optimum"
        )
