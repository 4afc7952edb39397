"""Filling a table's gaps: once with the best guess, or several times with draws."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tnexp.api.answers import free_name, lenient, require_possible
from tnexp.api.labelled import LabelledMixture
from tnexp.data.cells import Fillings, RawTable, categorical_text
from tnexp.data.codebook import Matched
from tnexp.data.column import Column
from tnexp.data.rows import MISSING
from tnexp.data.storage import PLAIN_NUMBERS, Storage
from tnexp.errors import require_from
from tnexp.fitting.nudges import refits
from tnexp.limits import require_memory
from tnexp.models import queries, sampling


def read_codes(
    model: LabelledMixture, table: RawTable, unseen: str
) -> tuple[list[Matched], np.ndarray]:
    """The model's columns in the table, and their codes. A label never seen is below MISSING."""
    matches = list(model.codebook.match(table, lenient(unseen)))
    return matches, np.array([matched.codes for matched in matches]).T


def best_guess(column: Column, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `chances`, the most probable code, and in a binned column the mean.

    There, the numbers together compete with the column's other labels.
    """
    if not (bins := column.bins):
        return chances.argmax(axis=1), np.zeros(len(chances))
    inside, beside = chances[:, : len(bins)], chances[:, len(bins) - 1 :].copy()
    beside[:, 0] = inside.sum(axis=1)
    means = inside @ bins.means / beside[:, 0].clip(1e-300)
    return beside.argmax(axis=1) + len(bins) - 1, bins.rounded(means)


def fillings(model: LabelledMixture, table: RawTable, unseen: str, text: bool = False) -> Fillings:
    """For each gap, the most probable label given the rest of its row, or the mean of a number.

    A label that the model has never seen is summed out, and stays as it is.
    """
    matches, codes = read_codes(model, table, unseen)
    guesses: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
    for rows, k, chances in queries.posteriors(
        model.density, np.maximum(codes, MISSING), codes == MISSING
    ):
        require_possible(chances.any(axis=1), table.index, rows)
        guesses.setdefault(k, []).append(best_guess(matches[k].column, chances))
    found = {}
    for k, pieces in guesses.items():
        best, means = map(np.concatenate, zip(*pieces, strict=True))
        rows = np.flatnonzero(codes[:, k] == MISSING)
        found[matches[k].position] = rows, as_in(matches[k], best, means, text)
    return found


def drawn_fillings(
    model: LabelledMixture, table: RawTable, unseen: str, draws: int, seed: int | None,
    text: bool = False,
) -> Iterator[Fillings]:  # fmt: skip
    """Each comes from a model of its own, as another sample of as many rows might have given it."""
    require_from(1, whole=True, **{"the number of draws": draws})
    needed = draws * len(table) * (16 * len(table.names) + 16)
    require_memory(needed, f"{draws:,} copies of the table", "make fewer draws")
    (matches, codes), rng = read_codes(model, table, unseen), np.random.default_rng(seed)
    gaps = {k: np.flatnonzero(c == MISSING) for k, c in enumerate(codes.T) if MISSING in c}
    known, models = np.maximum(codes, MISSING), refits(model.density, model.observations, rng)
    for _ in range(draws):
        filled, found = sampling.completed(next(models), known, rng), {}
        for k, rows in gaps.items():
            cells, bins = filled[rows, k], matches[k].column.bins
            require_possible(cells != MISSING, table.index, rows)
            numbers = bins.draw(cells, rng) if bins else cells
            found[matches[k].position] = rows, as_in(matches[k], cells, numbers, text=text)
        yield found


def stacked(copies: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One below the other, after a first column `draw`."""
    frame = pd.concat(copies)
    for k, dtype in enumerate(copies[0].dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and frame.dtypes.iloc[k] != dtype:
            pieces = [copy.iloc[:, k] for copy in copies]
            frame.isetitem(k, pd.api.types.union_categoricals(pieces, ignore_order=True))
    numbers = np.repeat(np.arange(1, len(copies) + 1), len(copies[0]))
    frame.insert(0, free_name("draw", frame), numbers)
    return frame


def as_in(matched: Matched, codes: np.ndarray, numbers: np.ndarray, text: bool) -> Any:
    """Values as the table's own column writes and holds them, as far as its other cells show."""
    cells, found, column = matched.cells, matched.found, matched.column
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
