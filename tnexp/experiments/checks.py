"""What the checks of all kinds share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tnexp.fitting.spec import Spec, ancestry
from tnexp.models.families import FAMILIES, TENSOR_FAMILIES
from tnexp.models.topology import CHAIN
from tnexp.runner.results import Result

_MEASURES = ["nll", "valid_nll", "test_nll", "kl", "train_error", "test_error"]
_ROUNDING = 1e-9


@dataclass
class Findings:
    """What a check found: faults, which fail it, and measurements, which are only shown."""

    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def judge(self, passed: bool, line: str) -> None:
        (self.notes if passed else self.faults).append(line)


def cell_name(row: dict | pd.Series, keys: Sequence[str]) -> str:
    return "/".join(str(row[key]) for key in keys if pd.notna(row[key]))


def shapes(frame: pd.DataFrame) -> pd.Series:
    """Each row's topology. Where there is none, it counts as a chain's."""
    return frame.get("topology", pd.Series(CHAIN, frame.index)).fillna(CHAIN)


def at_papers_purification(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows without any LPS whose purification size is not the paper's, 2."""
    return frame[frame["purification"].fillna(2) == 2]


def check_ranges(result: Result, findings: Findings, may_be_infinite: tuple[str, ...]) -> None:
    """Every measure is a number, and lies in the range that its data allows (`Plan.ranges`)."""
    frame, ranges = result.frame, result.meta.get("ranges")
    if ranges is None:
        findings.notes.append("it does not record the range of values that its data allows")
    for measure in (name for name in _MEASURES if name in frame):
        values = frame[measure].astype(float)
        valid = (values >= -_ROUNDING) & (np.isfinite(values) | (measure in may_be_infinite))
        if count := int((~valid).sum()):
            findings.faults.append(
                f"{measure}: {count:,} rows are negative, infinite or not a number"
            )
        for name, of_data in values[valid].groupby(frame[result.meta["labels"][0]], sort=False):
            low, high = (ranges or {}).get(name, {}).get(measure, (0, None))
            high = np.inf if high is None else high
            if count := int((~of_data.between(low - _ROUNDING, high)).sum()):
                findings.faults.append(
                    f"{name}: {count:,} rows have a {measure} outside {low:.4g} to {high:.4g}, "
                    "the range of any working fit to this data"
                )


def order_faults(frame: pd.DataFrame, by: list[str], value: str, tensor: bool = False) -> list[str]:
    """Rows that lie above a lower rank of their model, or above a model that theirs contains."""
    faults = []
    for place, rows in frame[frame["model"].isin(FAMILIES)].groupby(by, sort=False):
        values = {Spec.of_row(row): row[value] for row in rows.to_dict("records")}
        ranks = sorted({model.rank for model in values})
        lowest: dict[Spec, tuple[float, Spec]] = {}
        for model, parents in ancestry(
            list(values), ranks, TENSOR_FAMILIES if tensor else FAMILIES
        ).items():
            own = values.get(model, np.inf)
            bound, other = min((lowest[parent] for parent in parents), default=(np.inf, model))
            if model in values and own > bound + (1e-13 if tensor else 1e-9):
                where = "/".join(map(str, place))
                faults.append(f"{where}/{model}: {own:.6g} lies above {other}, at {bound:.6g}")
            lowest[model] = min((own, model), (bound, other))
    return faults
