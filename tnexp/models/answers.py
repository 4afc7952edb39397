"""Questions to a model, and its answers, in the table's own labels.

The commands and the estimator both call these. Tables come and go as text (`data/text.py`).
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tnexp.data.codebook import Codebook, find_column
from tnexp.data.rows import MISSING
from tnexp.data.table import read_weights
from tnexp.data.text import as_text, check_names, label_of, text_column
from tnexp.errors import InputError, unknown
from tnexp.models import queries, sampling
from tnexp.models.labelled import LabelledChain

UNSEEN = ("error", "missing")
_PIECE = 2**21  # cells


def encode(codebook: Codebook, frame: pd.DataFrame, unseen: str) -> np.ndarray:
    if unseen not in UNSEEN:
        raise unknown("value for unseen:", unseen, UNSEEN)
    return codebook.encode(frame, unseen == "missing")


def weights_of(codebook: Codebook, frame: pd.DataFrame) -> np.ndarray:
    """The model's weight column, if it has one and the table has it too; else 1 for each row."""
    name, names = codebook.weight, list(map(label_of, frame.columns))
    if name is None or name.casefold() not in map(str.casefold, names):
        return read_weights(frame, None)
    name = find_column(name, names)
    return read_weights(as_text(frame.iloc[:, [names.index(name)]]), name)


def log_probabilities(
    log_prob: Callable[[np.ndarray], np.ndarray],
    codebook: Codebook,
    frame: pd.DataFrame,
    unseen: str,
) -> np.ndarray:
    """For any DataFrame, taken a piece at a time so that memory hardly grows with its rows."""
    frame = frame.set_axis(check_names(list(map(label_of, frame.columns))), axis=1)
    frame, logs = frame[codebook.match(frame)], np.empty(len(frame))
    step = max(4096, _PIECE // len(codebook.columns))
    for start in range(0, len(frame), step):
        piece = as_text(frame.iloc[start : start + step])
        logs[start : start + step] = log_prob(encode(codebook, piece, unseen))
    return logs


def _labelled(codebook: Codebook, sites: Sequence[int], codes: np.ndarray) -> pd.DataFrame:
    columns = {}
    for site, cells in zip(sites, codes.T, strict=True):
        column = codebook.columns[site]
        columns[column.name] = pd.Categorical.from_codes(cells, column.labels, validate=False)
    return pd.DataFrame(columns, copy=False)


def marginal(
    model: LabelledChain, columns: Sequence[Any], given: Mapping[Any, Any] | None
) -> pd.DataFrame:
    """A row for each combination of the columns' labels, with its `probability`."""
    sites = [model.codebook.position(name) for name in columns]
    if not sites or len(set(sites)) < len(sites):
        raise InputError("name at least one column, and each only once")
    table = queries.marginal(model.chain, sites, model.codebook.evidence(given))
    frame = _labelled(
        model.codebook, sites, np.indices(table.shape, np.int16).reshape(len(sites), -1).T
    )
    return pd.concat([frame, pd.Series(table.ravel(), name="probability")], axis=1)


def sample(
    model: LabelledChain, count: int, given: Mapping[Any, Any] | None, seed: Any
) -> pd.DataFrame:
    if not isinstance(count, int | np.integer) or count < 0:
        raise InputError(f"the number of samples must be a whole number, 0 or more, not {count!r}")
    codebook, rng = model.codebook, np.random.default_rng(seed)
    codes = sampling.sample(model.chain, int(count), codebook.evidence(given), rng)
    return _labelled(codebook, range(codes.shape[1]), codes)[list(codebook.order)]


def fillings(
    model: LabelledChain, frame: pd.DataFrame, unseen: str
) -> dict[str, tuple[int, np.ndarray]]:
    """For each of the frame's columns with gaps: its site, and each row's filling or else -1.

    A filling is the code of the most probable label given the rest of the row.
    """
    codes, codebook = encode(model.codebook, frame, unseen), model.codebook
    best = np.full_like(codes, MISSING)
    for rows, site, table in queries.posteriors(model.chain, codes):
        if (impossible := np.isnan(table[:, 0])).any():
            row = frame.index[rows[impossible][0]]
            raise InputError(f"row {row}: the model gives its known cells probability 0")
        best[rows, site] = table.argmax(axis=1)
    found = {}
    for site, name in enumerate(codebook.match(frame)):
        best[~codebook.is_missing(frame[name]), site] = MISSING  # an unseen label stays as typed
        if (best[:, site] != MISSING).any():
            found[name] = site, best[:, site]
    return found


def impute(model: LabelledChain, frame: pd.DataFrame, unseen: str) -> pd.DataFrame:
    """The table of text with its gaps filled. Other cells and columns stay as they are."""
    filled = frame.copy()
    for name, (site, codes) in fillings(model, frame, unseen).items():
        cells, labels = frame[name].cat, model.codebook.columns[site].labels
        merged = np.where(codes == MISSING, cells.codes, len(cells.categories) + codes.astype(int))
        filled[name] = text_column(merged, [*cells.categories, *labels])
    return filled
