"""The scikit-learn face of `tnexp fit`, `score`, `query`, `sample` and `impute`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from tnexp.api import answers, model_file
from tnexp.api.fit import fit_table
from tnexp.api.labelled import LabelledMixture
from tnexp.data.codebook import Column
from tnexp.data.rows import MISSING, mean_nll
from tnexp.data.table import TableOptions, make_table
from tnexp.data.text import as_frame, as_text, label_of
from tnexp.errors import InputError
from tnexp.files import write_file
from tnexp.fitting.settings import FitOptions


def seed_of(random_state: Any) -> int:
    """An integer seed from anything that scikit-learn accepts as a `random_state`."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(np.random.default_rng(random_state).integers(2**31))


def _several(value: Any) -> Sequence[Any]:
    return () if value is None else [value] if np.isscalar(value) else list(value)


class DensityModel(DensityMixin, BaseEstimator):
    """A probability distribution over the rows of a table of labels.

    Parameters
    ----------
    model, rank : the family and its rank. None chooses on validation rows.
    purification : the purification size of an LPS.
    plain : the paper's setting: all rows, no smoothing, and the columns in their own order.
    random_state : seeds the fit.
    effort : scales the work spent on choosing and searching.
    columns, drop : the columns to use, or to leave out. Ids are left out unless named in `columns`.
    weight : the name of a column of row weights.
    missing : labels that mean a missing cell, besides NaN, None and the empty string.
    merge_case : whether labels that differ only in letter case are one.
    bins : the number of quantile bins for a numeric column with many values.
    unseen : "error", or "missing" to sum out a label that the fit never saw.

    Attributes
    ----------
    fitted_ : the distribution, its labels and the facts of its training.
    model_, rank_, cores_, columns_ : the family, the rank, and the cores and names in chain order.
    notes_ : what was left out, binned or noticed while reading the table.
    """

    def __init__(
        self, model: str | None = None, rank: int | None = None, purification: int = 2,
        plain: bool = False, random_state: Any = 0, *, effort: float = 1.0,
        columns: Sequence[Any] | None = None, drop: Sequence[Any] | None = None,
        weight: Any = None, missing: Sequence[Any] | None = None, merge_case: bool = False,
        bins: int = TableOptions.bins, unseen: str = "error",
    ) -> None:  # fmt: skip
        self.model, self.rank, self.purification = model, rank, purification
        self.plain, self.random_state, self.effort = plain, random_state, effort
        self.columns, self.drop, self.weight = columns, drop, weight
        self.missing, self.merge_case, self.bins, self.unseen = missing, merge_case, bins, unseen

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Fit to a DataFrame or a two-dimensional array."""
        seed, frame = seed_of(self.random_state), as_frame(X)
        options = FitOptions(
            self.model, self.rank, self.purification, self.plain, seed, self.effort
        )
        weight = None if self.weight is None else label_of(self.weight)
        reading = TableOptions(
            _several(self.columns), _several(self.drop), weight, _several(self.missing),
            bool(self.merge_case), self.bins,
        )  # fmt: skip
        text = as_text(frame)
        table = make_table(text, reading)
        kinds = dict(zip(text.columns, (cells for _, cells in frame.items()), strict=True))
        typed = tuple(_typed(column, kinds[column.name]) for column in table.codebook.columns)
        rows = replace(table.rows, weights=_weighted(table.rows.weights, sample_weight))
        table = table._replace(rows=rows, codebook=replace(table.codebook, columns=typed))
        self._adopt(fit_table(table, options), list(text.columns))
        self.notes_ = table.summary()
        return self

    def _adopt(self, fitted: LabelledMixture, names: list[str]) -> Self:
        self.fitted_, self.columns_ = fitted, [fitted.codebook.names[k] for k in fitted.order]
        self.model_, self.rank_ = fitted.density.members[0].family.name, fitted.density.rank
        self.feature_names_in_, self.n_features_in_ = np.array(names, object), len(names)
        return self

    @property
    def cores_(self) -> list[np.ndarray]:
        try:
            return self.fitted_.density.as_chain().cores
        except InputError as error:
            raise AttributeError(f"cores_: {error}") from None

    def _frame(self, X: Any) -> pd.DataFrame:
        """A DataFrame is matched by name, and an array by position."""
        check_is_fitted(self)
        frame, names = as_frame(X), self.fitted_.codebook.names
        if isinstance(X, pd.DataFrame):
            return frame
        for candidates in (self.feature_names_in_, names):
            if len(candidates) == frame.shape[1]:
                return frame.set_axis(list(candidates), axis=1)
        raise InputError(
            f"the array has {frame.shape[1]} columns, and the model takes {len(names)}"
        )

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-probability of each row in nats, with its missing cells summed out."""
        frame = self._frame(X)
        return answers.log_probabilities(self.fitted_, frame, self.unseen)

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """The mean log-probability per row, which is -NLL: higher is better."""
        logs = self.score_samples(X)
        weights = answers.weights_of(self.fitted_.codebook, self._frame(X))
        return -mean_nll(logs, _weighted(weights, sample_weight))

    def marginal(self, columns: Any, given: Mapping[Any, Any] | None = None) -> pd.DataFrame:
        """The `probability` of each combination of the columns' labels, given others' labels."""
        check_is_fitted(self)
        return self._in_own_types(answers.marginal(self.fitted_, _several(columns), given))

    def sample(
        self, n_samples: int = 1, given: Mapping[Any, Any] | None = None, random_state: Any = None
    ) -> pd.DataFrame:
        """Exact, independent rows. Without a `random_state`, each call draws new ones."""
        check_is_fitted(self)
        return self._in_own_types(answers.sample(self.fitted_, n_samples, given, random_state))

    def impute(self, X: Any) -> Any:
        """A copy of `X` in which each missing cell has its most probable label given its row."""
        frame = self._frame(X).copy()
        text = as_text(frame)
        for name, (k, codes) in answers.fillings(self.fitted_, text, self.unseen).items():
            position, gaps = text.columns.get_loc(name), codes != MISSING
            column, cells = self.fitted_.codebook.columns[k], frame.iloc[:, position]
            frame.isetitem(
                position, _filled(cells, gaps, _typed(column, cells).values[codes[gaps]])
            )
        return frame if isinstance(X, pd.DataFrame) else frame.to_numpy()

    def _in_own_types(self, frame: pd.DataFrame) -> pd.DataFrame:
        columns = {column.name: column for column in self.fitted_.codebook.columns}
        for position, (name, cells) in enumerate(list(frame.items())):
            if isinstance(cells.dtype, pd.CategoricalDtype) and columns[name].dtype:
                frame.isetitem(position, columns[name].values.to_numpy()[cells.cat.codes])
        return frame

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        write_file(Path(path), model_file.dump(self.fitted_))

    @classmethod
    def of(cls, fitted: LabelledMixture) -> Self:
        (first, *others), codebook, facts = fitted.density.members, fitted.codebook, fitted.training
        model = cls(
            first.family.name, None if others else first.rank,
            first.purification if first.family.purified else 2, facts.get("plain", False),
            facts.get("seed", 0), weight=codebook.weight, missing=list(codebook.missing) or None,
            merge_case=codebook.merge_case,
        )  # fmt: skip
        return model._adopt(fitted, codebook.names)


def _weighted(weights: np.ndarray, sample_weight: Any) -> np.ndarray:
    if sample_weight is None:
        return weights
    extra = np.asarray(sample_weight, float)
    if extra.shape != weights.shape or not (np.isfinite(extra) & (extra >= 0)).all():
        raise InputError("sample_weight must hold one number, 0 or more, for each row")
    return weights * extra


def _typed(column: Column, cells: pd.Series) -> Column:
    """The column with the type in which `cells` hold their labels, where its labels allow that."""
    values = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind == "empty" or cells.isna().all():
        return column
    whole = all(label.lstrip("-").isdecimal() and len(label) < 19 for label in column.labels)
    numeric = pd.to_numeric(pd.Series(column.labels), errors="coerce").notna().all()
    if kind == "boolean" and set(column.labels) <= {"True", "False"}:
        return replace(column, dtype="bool")
    if kind in ("integer", "floating", "mixed-integer-float") and numeric:
        return replace(column, dtype="int64" if whole else "float64")
    return replace(column, dtype=None)


def _filled(cells: pd.Series, gaps: np.ndarray, values: pd.Index) -> pd.Series:
    """`cells` with `values` in its gaps, in its own type where that can hold them."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.cat.add_categories(values.difference(cells.cat.categories))
    try:
        cells = cells.copy()
        cells[gaps] = values.to_numpy()
    except (TypeError, ValueError):
        cells = cells.astype(object)
        cells[gaps] = values.to_numpy()
    return cells
