"""The MPS classifier on images: its error against the rank, and the bonds that it keeps."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import pandas as pd
from pydantic import Field, field_validator

from tnexp.data.benchmarks import labelled_images
from tnexp.errors import InputError
from tnexp.estimators.classifying import ClassifierOptions
from tnexp.experiments.base import Experiment, Findings, Labels, Plan
from tnexp.experiments.published import numbers
from tnexp.experiments.work.images import fit_image_classifier
from tnexp.runner.cells import Cell
from tnexp.runner.config import Names, Positives
from tnexp.runner.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# From rank 20 on, a higher test error than this fails the check.
_RANK, _WORST = 20, {"mnist": 0.02, "fashion-mnist": 0.12}


class ImageClassifier(Experiment):
    """With `validation`, that many of the last training images stand in for the test images."""

    datasets: Names
    ranks: Positives
    pool: Annotated[int, Field(ge=1)] = 2
    shifts: bool = False
    validation: Annotated[int, Field(ge=0)] = 0
    classifier: ClassifierOptions = ClassifierOptions()

    @field_validator("ranks")
    @classmethod
    def _hold_a_linear_model(cls, ranks: list[int]) -> list[int]:
        ClassifierOptions(rank=min(ranks))
        return ranks

    def grid(self) -> list[Labels]:
        """The slowest first, so that the workers finish together."""
        return [
            {"dataset": name, "rank": rank}
            for name in self.datasets
            for rank in reversed(self.ranks)
        ]

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        plan = Plan([], {}, [])
        for dataset in self.datasets:
            name, digest, arrays = labelled_images(dataset, out / "datasets", fetch)
            plan.data[name], cut = digest, self.validation
            if arrays and (cut >= len(arrays[0]) or self.pool > min(arrays[0].shape[1:])):
                raise InputError(f"{name}: `validation` or `pool` is too large for these images")
            if cut:
                arrays = [a[:-cut] for a in arrays[:2]] + [a[-cut:] for a in arrays[:2]]
            for rank in reversed(self.ranks):
                options = replace(self.classifier, rank=rank)
                work = partial(fit_image_classifier, arrays, self.pool, self.shifts, options)
                identity = [digest, self.pool, self.shifts, cut, asdict(options)]
                plan.cells.append(
                    Cell(f"{name}/{rank}", work, identity, self.seed, cost=400 + rank**2)
                )
        return plan

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = frame.set_index(["dataset", "rank"]).sort_index()
        errors = table[["train_error", "test_error"]].map("{:.2%}".format)
        return errors.join(table["seconds"].round().astype(int))

    def figures(self, result: Result) -> dict[str, "Figure"]:
        from tnexp.experiments.plots.images import classifier_figure

        published = numbers("published_images").query("measure == 'test_error'")
        return {
            "": classifier_figure(
                result.frame, published, "validation" if self.validation else "test"
            )
        }

    def check(self, result: Result) -> Findings:
        findings = Findings([], [])
        for row in result.frame.sort_values("rank").itertuples():
            worst = _WORST.get(row.dataset, 1) if row.rank >= _RANK else 1
            lines = findings.notes if row.test_error <= worst else findings.faults
            lines.append(
                f"{row.dataset}/{row.rank}: error {row.test_error:.2%}"
                + f", at most {worst:.0%} allowed" * (worst < 1)
            )
        return findings
