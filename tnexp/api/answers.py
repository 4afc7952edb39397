"""Questions to a model, and its answers, in the table's own labels.

The commands and the estimator both call these. Tables come and go as text (`data/text.py`).
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tnexp.api.labelled import Labelled, LabelledMixture
from tnexp.data.codebook import Codebook, find_column
from tnexp.data.rows import MISSING
from tnexp.data.table import read_weights
from tnexp.data.text import as_text, check_names, label_of, text_column
from tnexp.errors import InputError, require_from, unknown
from tnexp.models import queries, sampling
from tnexp.models.mixture import Mixture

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


def log_probabilities(model: Labelled, frame: pd.DataFrame, unseen: str) -> np.ndarray:
    """For any DataFrame, taken a piece at a time so that memory hardly grows with its rows."""
    codebook = model.codebook
    frame = frame.set_axis(check_names(list(map(label_of, frame.columns))), axis=1)
    frame, logs = frame[codebook.match(frame)], np.empty(len(frame))
    step = max(4096, _PIECE // len(codebook.columns))
    for start in range(0, len(frame), step):
        piece = as_text(frame.iloc[start : start + step])
        logs[start : start + step] = model.density.log_prob(encode(codebook, piece, unseen))
    return logs


def _given(model: LabelledMixture, given: Mapping[Any, Any] | None) -> Mixture:
    return model.density.given(model.codebook.evidence(given)) if given else model.density


def _labelled(codebook: Codebook, places: Sequence[int], codes: np.ndarray) -> pd.DataFrame:
    columns = {}
    for column, cells in zip((codebook.columns[k] for k in places), codes.T, strict=True):
        columns[column.name] = pd.Categorical.from_codes(cells, column.labels, validate=False)
    return pd.DataFrame(columns, copy=False)


def marginal(
    model: LabelledMixture, columns: Sequence[Any], given: Mapping[Any, Any] | None
) -> pd.DataFrame:
    """A row for each combination of the columns' labels, with its `probability`."""
    places = [model.codebook.position(name) for name in columns]
    if not places or len(set(places)) < len(places):
        raise InputError("name at least one column, and each only once")
    table = queries.marginal(_given(model, given), places)
    codes = np.indices(table.shape, np.int16).reshape(len(places), -1).T
    frame = _labelled(model.codebook, places, codes)
    return pd.concat([frame, pd.Series(table.ravel(), name="probability")], axis=1)


def sample(
    model: LabelledMixture, count: int, given: Mapping[Any, Any] | None, seed: Any
) -> pd.DataFrame:
    require_from(0, whole=True, **{"the number of samples": count})
    codes = sampling.sample(_given(model, given), int(count), np.random.default_rng(seed))
    return _labelled(model.codebook, range(codes.shape[1]), codes)


def fillings(
    model: LabelledMixture, frame: pd.DataFrame, unseen: str
) -> dict[str, tuple[int, np.ndarray]]:
    """For each column with gaps: its place in the model, and each row's filling or else -1.

    A filling is the code of the most probable label given the rest of the row.
    """
    codes, codebook = encode(model.codebook, frame, unseen), model.codebook
    best = np.full_like(codes, MISSING)
    for rows, place, table in queries.posteriors(model.density, codes):
        if (impossible := ~table.any(axis=1)).any():
            row = frame.index[rows[impossible][0]]
            raise InputError(f"row {row}: the model gives its known cells probability 0")
        best[rows, place] = table.argmax(axis=1)
    found = {}
    for place, name in enumerate(codebook.match(frame)):
        best[~codebook.is_missing(frame[name]), place] = MISSING  # an unseen label stays as typed
        if (best[:, place] != MISSING).any():
            found[name] = place, best[:, place]
    return found


def impute(model: LabelledMixture, frame: pd.DataFrame, unseen: str) -> pd.DataFrame:
    """The table of text with its gaps filled. Other cells and columns stay as they are."""
    filled = frame.copy()
    for name, (place, codes) in fillings(model, frame, unseen).items():
        cells, labels = frame[name].cat, model.codebook.columns[place].labels
        merged = np.where(codes == MISSING, cells.codes, len(cells.categories) + codes.astype(int))
        filled[name] = text_column(merged, [*cells.categories, *labels])
    return filled
