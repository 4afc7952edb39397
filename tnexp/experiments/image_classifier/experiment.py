"""The settings, and the cells that follow from them."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import field_validator

from tnexp.data.benchmarks import labelled_images
from tnexp.errors import InputError
from tnexp.experiments.base import Experiment, Labels, Plan
from tnexp.experiments.image_classifier import checks
from tnexp.experiments.image_classifier.work import fit_image_classifier
from tnexp.runner.cells import Cell
from tnexp.runner.config import Count, Names, Sizes, Whole
from tnexp.supervised.training import ClassifierOptions


def planned_images(
    plan: Plan, name: str, out: Path, fetch: bool, cut: int, side: int
) -> list[np.ndarray]:
    """Training images and labels, and held-out ones: with a `cut`, the last training images.

    They must have a `side` of so many pixels. Their hash and their ranges go into the `plan`.
    """
    _, plan.data[name], arrays = labelled_images(name, out / "datasets", fetch)
    if arrays and (cut >= len(arrays[0]) or side > min(arrays[0].shape[1:])):
        raise InputError(f"{name}: `validation` or `pool` is too large for these images")
    if cut:
        arrays = [a[:-cut] for a in arrays[:2]] + [a[-cut:] for a in arrays[:2]]
    for measure, labels in zip(("train_error", "test_error"), arrays[1::2], strict=False):
        # Always naming the commonest class is the least that a classifier must do.
        plan.allow(name, measure, 0.0, 1 - np.bincount(labels).max() / len(labels))
    return arrays


class ImageClassifier(Experiment):
    """With `validation`, that many of the last training images stand in for the test images."""

    datasets: Names
    ranks: Sizes
    pool: Count = 2
    shifts: bool = False
    validation: Whole = 0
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
        plan = Plan()
        for dataset in self.datasets:
            arrays = planned_images(plan, dataset, out, fetch, self.validation, self.pool)
            for rank in reversed(self.ranks):
                options = replace(self.classifier, rank=rank)
                work = partial(fit_image_classifier, arrays, self.pool, self.shifts, options)
                identity = [
                    plan.data[dataset],
                    self.pool,
                    self.shifts,
                    self.validation,
                    asdict(options),
                ]
                plan.cells.append(
                    Cell(f"{dataset}/{rank}", work, identity, self.seed, cost=400 + rank**2)
                )
        return plan

    def warm_up(self) -> None:
        """It does not use the kernel."""

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = frame.set_index(["dataset", "rank"]).sort_index()
        errors = table[["train_error", "test_error"]].map("{:.2%}".format)
        errors.columns = ["training error", f"{checks.held_out_name(self.validation)} error"]
        return errors.join(table["seconds"].round().astype(int))
