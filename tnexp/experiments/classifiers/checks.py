"""Holding each variant's error against the one that its settings ask for."""

from tnexp.experiments.checks import Findings
from tnexp.experiments.image_classifier.checks import KNOWN, judge_error
from tnexp.runner.results import Result


def check(result: Result, findings: Findings) -> None:
    settings = result.meta["settings"]
    for row in result.frame.itertuples():
        most = settings["variants"][row.variant]["at_most"].get(row.dataset, 1)
        limits = KNOWN.get(row.dataset, (0, 1))[0], most
        judge_error(findings, f"{row.dataset}/{row.variant}", row.test_error, limits, settings)
