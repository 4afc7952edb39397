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
from tnexp.data.cells import Fillings, RawTable, categorical_text
from tnexp.data.codebook import Codebook, Matched
from tnexp.data.column import Column
from tnexp.data.rows import MISSING, Rows
from tnexp.data.storage import PLAIN_NUMBERS, Storage
from tnexp.data.table import read_weights
from tnexp.errors import InputError, require_from, unknown
from tnexp.models import queries, sampling
from tnexp.models.mixture import Mixture

Given = Mapping[Any, Any] | None
UNSEEN_CHOICES = ("error", "missing")


def _lenient(unseen: str) -> bool:
    if unseen not in UNSEEN_CHOICES:
        raise unknown("value for unseen:", unseen, UNSEEN_CHOICES)
    return unseen == "missing"


def codes_of(codebook: Codebook, table: RawTable, unseen: str) -> np.ndarray:
    return codebook.encode(table, _lenient(unseen))


def rows_of(codebook: Codebook, table: RawTable, unseen: str, sample_weight: Any = None) -> Rows:
    """A table's rows, by the model's weights and counts if it has those columns too."""
    weight, tally = (
        n if n and table.places(n) else None for n in (codebook.weight, codebook.counts)
    )
    weights = read_weights(table, weight, tally, sample_weight)[1]
    return Rows(codes_of(codebook, table, unseen), weights, codebook.sizes)


def outside_range(codebook: Codebook, codes: np.ndarray) -> dict[str, int]:
    """For each column, how many of its numbers lie beyond all those that the model has seen."""
    counts = {
        column.name: int(np.isin(cells, [0, len(column.bins) - 1]).sum())
        for column, cells in zip(codebook.columns, codes.T, strict=True)
        if column.bins and column.bins.has_outside
    }
    return {name: count for name, count in counts.items() if count}


def _given(model: LabelledMixture, conditions: Mapping[int, tuple[int, float]]) -> Mixture:
    masks = [np.ones(size, bool) for size in model.codebook.sizes]
    for k, (code, _) in conditions.items():
        masks[k] = np.arange(len(masks[k])) == code
    return model.density.given(masks) if conditions else model.density


def _frame(columns: Sequence[Column], arrays: Iterable[Any]) -> pd.DataFrame:
    found = {}
    for column, array in zip(columns, arrays, strict=True):
        dtype = object if str(array.dtype) == "object" else None  # or pandas would infer another
        found[column.name if column.key is None else column.key] = pd.Series(
            array, dtype=dtype, copy=False
        )
    return pd.DataFrame(found, copy=False)


def marginal(
    model: LabelledMixture, names: Sequence[Any], given: Given, text: bool = False
) -> pd.DataFrame:
    """A row for each combination of the columns' labels or bins, with its `probability`."""
    places = [model.codebook.position(name) for name in names]
    if not places or len(set(places)) < len(places):
        raise InputError("name at least one column, and each only once")
    table = queries.marginal(_given(model, model.codebook.conditions(given or {})), places)
    codes = np.indices(table.shape, np.int16).reshape(len(places), -1)
    columns, name = [model.codebook.columns[k] for k in places], "probability"
    frame = _frame(columns, (c.decode(x, None, text) for c, x in zip(columns, codes, strict=True)))
    while name in frame:
        name += "_"
    return frame.assign(**{name: table.ravel()})


def sample(
    model: LabelledMixture, count: int, given: Given, seed: int | None, text: bool = False
) -> pd.DataFrame:
    require_from(0, whole=True, **{"the number of samples": count})
    conditions, rng = model.codebook.conditions(given or {}), np.random.default_rng(seed)
    codes, arrays = sampling.sample(_given(model, conditions), int(count), rng), []
    for k, (column, cells) in enumerate(zip(model.codebook.columns, codes.T, strict=True)):
        numbers, fixed = None, conditions.get(k, (0, np.nan))[1]
        if column.bins and np.isfinite(fixed):  # it comes back as it was given, however precise
            numbers = np.full(count, fixed)
            if column.bins.rounded(np.array(fixed)) != fixed:
                column = replace(column, bins=replace(column.bins, decimals=None))
            if column.storage.holds == "integer" and fixed % 1:
                column = replace(column, storage=Storage("floating"))
        elif column.bins:
            numbers = column.bins.draw(np.minimum(cells, len(column.bins) - 1), rng)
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
    _require_possible(chances, table.index)
    names = [f"p_{k + 1}" for k in range(chances.shape[1])]
    return pd.DataFrame(
        {"class": chances.argmax(axis=1) + 1, **dict(zip(names, chances.T, strict=True))}
    )


def _require_possible(chances: np.ndarray, index: Any) -> None:
    if (impossible := ~chances.any(axis=1)).any():
        raise InputError(
            f"row {index[impossible][0]}: the model gives its known cells probability 0"
        )


def fillings(model: LabelledMixture, table: RawTable, unseen: str, text: bool = False) -> Fillings:
    """For each gap, the most probable label given the rest of its row, or the mean of a number.

    A label that the model has never seen is summed out, and stays as it is.
    """
    matches = list(model.codebook.match(table, _lenient(unseen)))
    codes = np.array([matched.codes for matched in matches]).T
    best, means = np.full_like(codes, MISSING), dict[int, np.ndarray]()
    for rows, k, chances in queries.posteriors(model.density, np.maximum(codes, MISSING)):
        _require_possible(chances, table.index[rows])
        if bins := matches[k].column.bins:  # together, its numbers compete with its other labels
            inside = chances[:, : len(bins)]
            mean, inside[:, 0] = inside @ bins.means, inside.sum(axis=1)
            means.setdefault(k, np.zeros(len(table)))[rows] = mean / inside[:, 0].clip(1e-300)
        best[rows, k] = chances.argmax(axis=1)
    found = {}
    for k, matched in enumerate(matches):
        if len(rows := np.flatnonzero(codes[:, k] == MISSING)):
            numbers = matched.column.bins.rounded(means[k][rows]) if matched.column.bins else None
            found[matched.position] = rows, _as_in(matched, best[rows, k], numbers, text)
    return found


def _as_in(matched: Matched, codes: np.ndarray, numbers: np.ndarray | None, text: bool) -> Any:
    """Values as the table's own column writes and holds them, as far as its other cells show."""
    _, cells, found, column = matched
    known = (found >= 0) & (found < len(column.bins or column.labels))
    if known.any() and not text:
        storage = Storage.of(cells, known)
        # A file without types may hold whole numbers only by chance.
        if storage.dtype is None and {storage.holds, column.storage.holds} <= set(PLAIN_NUMBERS):
            storage = column.storage
        column = replace(column, storage=storage)
    elif not text and cells.dtype is None:
        column = replace(column, storage=column.storage._replace(dtype=None))
    if column.bins:
        return column.decode(codes, numbers, text)
    spelt, own = list(column.labels), dict(zip(found.tolist(), range(len(found)), strict=True))
    values, exact = list(column.storage.values(spelt)), {t: k for k, t in enumerate(cells.labels)}
    for code in set(own) & set(range(len(spelt))):
        k = exact.get(spelt[code], own[code])
        spelt[code], values[code] = cells.labels[k], cells.values[k]
    if text:
        return categorical_text(spelt, codes)
    return pd.Series(values, dtype=object).infer_objects().array.take(codes)
