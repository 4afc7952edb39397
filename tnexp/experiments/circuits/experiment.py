"""The settings, and the cells that follow from them."""

import re
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import field_validator

from tnexp.errors import InputError
from tnexp.experiments.base import Experiment, Labels, Plan
from tnexp.experiments.circuits import work
from tnexp.experiments.image_classifier.experiment import planned_images
from tnexp.runner.cells import Cell
from tnexp.runner.config import Names, Whole, one_of

Variants = Annotated[Names, one_of("variant", work.VARIANTS)]


class CircuitClassifiers(Experiment):
    """All `pairs` of classes of the `images` get the `variants`, and the first also the `further`.

    Each pair of iris species gets the first variant.
    """

    images: str = "mnist"
    pairs: Names = [f"{a}v{b}" for a, b in combinations(range(10), 2)]
    variants: Variants
    further: Variants | None = None
    validation: Whole = 0

    @field_validator("pairs")
    @classmethod
    def _are_two_digits(cls, pairs: list[str]) -> list[str]:
        if odd := [pair for pair in pairs if not re.fullmatch(r"(\d)v(?!\1)\d", pair)]:
            raise InputError(f"a pair is two classes, such as 0v1, not {odd[0]!r}")
        return pairs

    def grid(self) -> list[Labels]:
        cells = [(self.images, self.pairs[0], variant) for variant in self.further or ()]
        cells += [(self.images, pair, variant) for pair in self.pairs for variant in self.variants]
        cells += [("iris", pair, self.variants[0]) for pair in ("0v1", "0v2", "1v2")]
        return [
            dict(zip(("dataset", "pair", "variant"), cell, strict=True))
            for cell in dict.fromkeys(cells)
        ]

    def plan(self, out: Path, fetch: bool = True) -> Plan:
        plan = Plan(data={"iris": "Fisher, 1936"})
        images = planned_images(plan, self.images, out, fetch, self.validation, 8)
        arrays = {
            "iris": work.iris() if fetch else [],
            self.images: [work.shrunk(a) if a.ndim > 1 else a for a in images],
        }
        plan.allow("iris", "test_error", 0, 0.5)
        for dataset, pair, variant in map(dict.values, self.grid()):
            job = partial(work.classify, arrays[dataset], (int(pair[0]), int(pair[2])), variant)
            identity = [plan.data[dataset], self.validation]
            plan.cells.append(Cell(f"{dataset}/{pair}/{variant}", job, identity, self.seed))
        return plan

    def warm_up(self) -> None:
        """It does not use the kernel."""

    def summary(self, frame: pd.DataFrame) -> pd.DataFrame:
        errors = frame.groupby(["dataset", "variant"], sort=False)["test_error"]
        return pd.DataFrame(
            {
                "pairs": errors.size(),
                "mean error": errors.mean().map("{:.2%}".format),
                "worst": errors.max().map("{:.2%}".format),
            }
        )
