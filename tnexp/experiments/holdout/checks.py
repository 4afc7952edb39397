"""Judging held-out NLLs. On the paper's tables, we know what a working fit achieves."""

import pandas as pd

from tnexp.data.registry import load_dataset
from tnexp.experiments.checks import Findings, shapes
from tnexp.experiments.likelihood.checks import papers_tables
from tnexp.runner.results import Result

# A test NLL may miss by this many of its standard errors.
_ERRORS = 4


def chosen_by_validation(frame: pd.DataFrame) -> pd.DataFrame:
    """For each table, split, model and topology, the row of the rank that validates best."""
    ranked = frame.sort_values("valid_nll", kind="stable")
    return ranked.drop_duplicates(
        ["dataset", "split", "model", *{"topology"} & set(frame)]
    ).sort_index()


def check(result: Result, findings: Findings) -> None:
    """Each model's test NLL lies between its training NLL and that of independent columns."""
    chosen, tables = chosen_by_validation(result.frame), papers_tables(result)
    passed = []
    for name in tables:
        independent = load_dataset(name).rows.independent_nll
        own = chosen[chosen["dataset"] == name]
        for (model, _), rows in own.groupby(["model", shapes(own)], sort=False):
            train, test = rows["nll"].mean(), rows["test_nll"].mean()
            margin = _ERRORS * rows["test_se"].mean() / len(rows) ** 0.5
            passed.append(train - margin <= test <= independent + margin)
            if not passed[-1]:
                findings.faults.append(
                    f"{name}/{model}: the test NLL is {test:.3f} ± {margin:.3f}, not between the "
                    f"training NLL, {train:.3f}, and that of independent columns, {independent:.3f}"
                )
    if passed:
        findings.notes.append(
            f"{sum(passed)} of {len(passed)} mean test NLLs lie between the "
            f"training NLL and that of independent columns, within {_ERRORS} standard errors"
        )
