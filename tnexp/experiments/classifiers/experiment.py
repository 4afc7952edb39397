"""The settings, and the cells that follow from them."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import AfterValidator, model_validator

from tnexp.errors import needs_extra, unknown
from tnexp.experiments.base import Experiment, Labels, Plan
from tnexp.experiments.classifiers.work import classify
from tnexp.experiments.image_classifier.checks import held_out_name
from tnexp.experiments.image_classifier.experiment import planned_images
from tnexp.runner.cells import Cell
from tnexp.runner.config import Count, Names, Settings, Whole


def _typed(value: Any) -> Any:
    """Settings are read as text, and these go to code that has no schema."""
    if isinstance(value, dict):
        return {key: _typed(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    return (
        json.loads(str(value))
        if re.fullmatch(r"true|false|-?[0-9][-0-9.e]*", str(value))
        else value
    )


Arguments = Annotated[dict[str, Any], AfterValidator(_typed)]


class Variant(Settings):
    """`settings` go to the model, and those that are `on` a data set's name only there.

    `at_most` has the error that each data set must reach, and `seconds` is a rough run time.
    """

    model: Literal["linear", "kernel", "mps", "tree_features", "tree", "string_bond", "perceptron"]
    pool: Count = 1
    settings: Arguments = {}
    on: dict[str, Arguments] = {}
    at_most: dict[str, float] = {}
    seconds: float = 60


class Classifiers(Experiment):
    """Runs those of the `variants` that `only` names, or all."""

    datasets: Names
    variants: dict[str, Variant]
    only: Names | None = None
    validation: Whole = 0

    @model_validator(mode="after")
    def _names_its_variants(self) -> Self:
        for name in set(self.only or ()) - set(self.variants):
            raise unknown("variant", name, self.variants)
        return self

    def grid(self) -> list[Labels]:
        """The slowest first, so that the workers finish together."""
        names = sorted(self.only or self.variants, key=lambda name: -self.variants[name].seconds)
        return [
            {"dataset": dataset, "variant": name} for name in names for dataset in self.datasets
        ]

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        models = {self.variants[name].model for name in self.only or self.variants}
        if fetch and "perceptron" in models:
            with needs_extra("torch", "a perceptron"):
                import torch  # noqa: F401
        plan, pool = Plan(), max(variant.pool for variant in self.variants.values())
        images = {
            name: planned_images(plan, name, out, fetch, self.validation, pool)
            for name in self.datasets
        }
        for dataset, name in map(dict.values, self.grid()):
            variant = self.variants[name]
            how = variant.model, variant.pool, variant.settings | variant.on.get(dataset, {})
            job = partial(classify, images[dataset], *how)
            identity = [plan.data[dataset], self.validation, how]
            plan.cells.append(
                Cell(f"{dataset}/{name}", job, identity, self.seed, cost=variant.seconds)
            )
        return plan

    def warm_up(self) -> None:
        """It does not use the kernel."""

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = frame.set_index(["dataset", "variant"]).sort_values(["dataset", "test_error"])
        errors = table[["train_error", "test_error"]].map("{:.2%}".format)
        errors.columns = ["training error", f"{held_out_name(self.validation)} error"]
        return errors.join(table[["n_params", "fit_seconds"]].round().astype(int))
