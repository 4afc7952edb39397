"""Questions to a model, and its answers, in the table's own labels and types.

The commands and the estimator both call these. With `text`, an answer's columns are categorical
text in the table's notation.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tnexp.api.labelled import LabelledMixture
from tnexp.data.cells import RawTable
from tnexp.data.codebook import Codebook
from tnexp.data.column import Column
from tnexp.data.conditions import Condition, Given, conditions_of
from tnexp.data.rows import MISSING, Rows
from tnexp.data.storage import Storage
from tnexp.data.table import read_weights
from tnexp.errors import InputError, require_from, unknown
from tnexp.models import queries, sampling
from tnexp.models.mixture import Impossible, Mixture

UNSEEN_CHOICES = ("error", "missing")


def lenient(unseen: str) -> bool:
    if unseen not in UNSEEN_CHOICES:
        raise unknown("value for unseen:", unseen, UNSEEN_CHOICES)
    return unseen == "missing"


def codes_of(codebook: Codebook, table: RawTable, unseen: str) -> np.ndarray:
    return codebook.encode(table, lenient(unseen))


def _weights(
    codebook: Codebook, table: RawTable, sample_weight: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """A table's counts and weights, by the model's columns for them if it has those too."""
    weight, tally = (
        n if n and table.places(n) else None for n in (codebook.weight, codebook.counts)
    )
    return read_weights(table, weight, tally, sample_weight)


def rows_of(codebook: Codebook, table: RawTable, unseen: str, sample_weight: Any = None) -> Rows:
    weights = _weights(codebook, table, sample_weight)[1]
    return Rows(codes_of(codebook, table, unseen), weights, codebook.sizes)


def outside_range(codebook: Codebook, codes: np.ndarray) -> dict[str, int]:
    """For each column, how many of its numbers lie beyond all those that the model has seen."""
    counts = {
        column.name: int(np.isin(cells, [0, len(column.bins) - 1]).sum())
        for column, cells in zip(codebook.columns, codes.T, strict=True)
        if column.bins and column.bins.has_outside
    }
    return {name: count for name, count in counts.items() if count}


def _given(model: LabelledMixture, conditions: Mapping[int, Condition]) -> tuple[Mixture, float]:
    """The distribution of the rows that meet the conditions, and their probability."""
    masks = [np.ones(size) for size in model.codebook.sizes]
    for k, condition in conditions.items():
        masks[k] = condition.mask
    return model.density.given(masks) if conditions else (model.density, 1.0)


def probability(model: LabelledMixture, given: Given) -> float:
    conditions = conditions_of(model.codebook, given)
    try:
        return _given(model, conditions)[1]
    except Impossible:
        return 0.0


def _frame(columns: Sequence[Column], arrays: Iterable[Any]) -> pd.DataFrame:
    found = {}
    for column, array in zip(columns, arrays, strict=True):
        dtype = object if str(array.dtype) == "object" else None  # or pandas would infer another
        found[column.title] = pd.Series(array, dtype=dtype, copy=False)
    return pd.DataFrame(found, copy=False)


def marginal(
    model: LabelledMixture, names: Sequence[Any], given: Given, table: RawTable | None = None,
    text: bool = False,
) -> tuple[pd.DataFrame, float]:  # fmt: skip
    """A row for each combination of the columns' labels or bins, with its `probability`.

    With a table, also its `observed` share of the `rows` that meet the conditions and have a value
    in these columns. Returns that, and the probability of the conditions.
    """
    codebook = model.codebook
    places, conditions = [codebook.position(n) for n in names], conditions_of(codebook, given)
    if not places or len(set(places)) < len(places):
        raise InputError("name at least one column, and each only once")
    density, met_by = _given(model, conditions)
    chances = queries.marginal(density, places)
    found: dict[str, Any] = {"probability": chances.ravel()}
    if table is not None:
        met = np.ones(len(table), bool)
        for k, matched in zip(conditions, codebook.match(table, True, [*conditions]), strict=True):
            met &= conditions[k].met(matched)
        codes = np.array([matched.codes for matched in codebook.match(table, True, places)]).T
        counts, weights = (
            each * met * (codes >= 0).all(axis=1) for each in _weights(codebook, table)
        )
        seen = Rows(np.maximum(codes, MISSING), weights, chances.shape).counts(range(len(places)))
        found |= {"observed": seen.ravel() / (seen.sum() or np.nan), "rows": int(counts.sum())}
    codes = np.indices(chances.shape, np.int16).reshape(len(places), -1)
    columns = [codebook.columns[k] for k in places]
    frame = _frame(columns, (c.decode(x, None, text) for c, x in zip(columns, codes, strict=True)))
    return beside(frame, found), met_by


def free_name(name: str, taken: Any) -> str:
    """With as many underscores as keep it apart from the names that are taken."""
    return free_name(name + "_", taken) if name in taken else name


def beside(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """With these columns after its own."""
    new = {free_name(name, frame): column for name, column in columns.items()}
    return pd.concat([frame, pd.DataFrame(new, frame.index)], axis=1)


def sample(
    model: LabelledMixture, count: int, given: Given, seed: int | None, text: bool = False
) -> pd.DataFrame:
    require_from(0, whole=True, **{"the number of samples": count})
    conditions, rng = conditions_of(model.codebook, given), np.random.default_rng(seed)
    codes, arrays = sampling.sample(_given(model, conditions)[0], int(count), rng), []
    for k, (column, cells) in enumerate(zip(model.codebook.columns, codes.T, strict=True)):
        numbers, condition = None, conditions.get(k, Condition(column))
        if column.bins:
            numbers = condition.draw(cells, rng)
            # A value comes back as it was given, however precise.
            fixed = np.array([number for _, number in condition.values if np.isfinite(number)])
            if (column.bins.rounded(fixed) != fixed).any():
                column = replace(column, bins=replace(column.bins, decimals=None))
            if column.storage.holds == "integer" and (fixed % 1).any():
                column = replace(column, storage=Storage("floating"))
        arrays.append(column.decode(cells, numbers, text))
    return _frame(model.codebook.columns, arrays)


def states(model: LabelledMixture, table: RawTable, unseen: str) -> pd.DataFrame:
    """Each row's most probable `class`, counted from 1, and `p_1`, `p_2`, ... for all of them."""
    if not model.density.has_classes:
        raise InputError(
            "only a non-negative star has classes; fit one with --topology star (in Python, "
            "topology='star')"
        )
    codes = codes_of(model.codebook, table, unseen)
    chances = queries.class_posteriors(model.density.members[0], codes)
    require_possible(chances.any(axis=1), table.index)
    names = [f"p_{k + 1}" for k in range(chances.shape[1])]
    return pd.DataFrame(
        {"class": chances.argmax(axis=1) + 1, **dict(zip(names, chances.T, strict=True))}
    )


def require_possible(possible: Any, index: pd.Index, rows: Any = slice(None)) -> None:
    """`possible` says it of each of these `rows` of a table."""
    if not possible.all():
        row = index[rows][~possible][0]
        raise InputError(f"row {row}: the model gives its known cells probability 0")
