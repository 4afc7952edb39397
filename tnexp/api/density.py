"""The scikit-learn face of `tnexp fit`, `score`, `query`, `sample`, `predict` and `impute`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tnexp.api import answers, imputation, model_file, prediction
from tnexp.api.fit import fit_table
from tnexp.api.labelled import LabelledMixture
from tnexp.api.seeds import seed_of
from tnexp.data.cells import Fillings, RawTable, as_frame, put, several
from tnexp.data.conditions import Given
from tnexp.data.table import TableOptions, make_table
from tnexp.errors import InputError
from tnexp.fitting.settings import FitOptions


class DensityModel(DensityMixin, TransformerMixin, BaseEstimator):
    """A probability distribution over the rows of a table of labels, numbers and dates.

    Parameters
    ----------
    model, rank : the family and its rank. None chooses on validation rows.
    topology : "chain", "tree" or "star". None is a chain if `model`, `rank` or `plain` is given,
        and else chooses too.
    target : a column, or several, that the fit should above all predict from the others.
    purification : the purification size of an LPS.
    plain : the paper's setting: all rows, no smoothing, and the columns in their own order.
    random_state : seeds the fit.
    effort : scales the work spent on choosing and searching.
    columns, drop : the columns to use, or to leave out. Ids are left out unless named in `columns`.
    weight : the name of a column with each row's relative weight.
    counts : the name of a column that says how many identical rows each stands for.
    types : for some columns, "label", "ordinal", "number" or "date" in place of what is inferred.
    missing : labels that mean a missing cell, besides NaN, None and the empty string.
    merge_case : whether labels that differ only in letter case are one.
    bins : the number of bins for a number or a date. None follows the number of rows.
    unseen : "error", or "missing" to sum out a label that the fit never saw.

    Attributes
    ----------
    fitted_ : the distribution, its labels and the facts of its training.
    model_, rank_ : the first member's family, and the sum of the members' ranks.
    cores_, columns_ : of a chain, its cores and their columns' names.
    notes_ : what was left out, binned or noticed while reading the table.
    """

    def __init__(
        self, model: str | None = None, rank: int | None = None, purification: int = 2,
        plain: bool = False, random_state: Any = 0, *, effort: float = 1.0,
        columns: Sequence[Any] | None = None, drop: Sequence[Any] | None = None,
        weight: Any = None, missing: Sequence[Any] | None = None, merge_case: bool = False,
        bins: int | None = None, unseen: str = "error", counts: Any = None,
        types: Mapping[Any, str] | None = None, topology: str | None = None, target: Any = None,
    ) -> None:  # fmt: skip
        self.model, self.rank, self.purification = model, rank, purification
        self.plain, self.random_state, self.effort = plain, random_state, effort
        self.columns, self.drop, self.weight = columns, drop, weight
        self.missing, self.merge_case, self.bins, self.unseen = missing, merge_case, bins, unseen
        self.counts, self.types, self.topology, self.target = counts, types, topology, target

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Fit to a DataFrame or a two-dimensional array."""
        options = FitOptions(
            self.model, self.rank, self.purification, self.plain, seed_of(self.random_state),
            self.effort, self.topology,
        )  # fmt: skip
        reading = TableOptions(
            several(self.columns), several(self.drop), self.weight, self.counts,
            several(self.missing), bool(self.merge_case), self.bins, self.types or {},
            several(self.target),
        )  # fmt: skip
        table = make_table(RawTable.of(as_frame(X)), reading, sample_weight)
        self.notes_ = table.summary()
        return self._adopt(fit_table(table, options))

    def _adopt(self, fitted: LabelledMixture) -> Self:
        names = fitted.codebook.inputs or fitted.codebook.names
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

    def _frame(self, X: Any, optional: str | None = None) -> pd.DataFrame:
        """A DataFrame is matched by name, and an array by position. It may lack the `optional`."""
        check_is_fitted(self)
        frame, names = as_frame(X), self.fitted_.codebook.names
        if isinstance(X, pd.DataFrame):
            return frame
        inputs = list(self.feature_names_in_)
        options = [inputs, names, *([n for n in each if n != optional] for each in (inputs, names))]
        if fitting := {tuple(each) for each in options if len(each) == frame.shape[1]}:
            if len(fitting) > 1 and optional:
                raise InputError(
                    f"the array may lack {optional!r} or an unused column; use a DataFrame"
                )
            return frame.set_axis(next(o for o in options if tuple(o) in fitting), axis=1)
        raise InputError(
            f"X has {frame.shape[1]} features, but DensityModel is expecting {len(inputs)} "
            "features as input"
        )

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-probability of each row in nats, with its missing cells summed out."""
        table = RawTable.of(self._frame(X))
        return self.fitted_.density.log_prob(
            answers.codes_of(self.fitted_.codebook, table, self.unseen)
        )

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """The mean log-probability per row, which is -NLL: higher is better."""
        table = RawTable.of(self._frame(X))
        rows = answers.rows_of(self.fitted_.codebook, table, self.unseen, sample_weight)
        return -rows.nll(self.fitted_.density.log_prob(rows.codes))

    def marginal(self, columns: Any, given: Given = None, table: Any = None) -> pd.DataFrame:
        """The `probability` of each combination of the columns' labels, given some conditions.

        `given` maps columns to a value or a list of values, or is a list such as
        `["sex=f", "age>=40"]`. A `table` adds its own `observed` shares, and its number of `rows`.
        """
        check_is_fitted(self)
        raw = None if table is None else RawTable.of(self._frame(table))
        return answers.marginal(self.fitted_, several(columns), given, raw)[0]

    def probability(self, given: Given) -> float:
        """Of a row that meets the conditions."""
        check_is_fitted(self)
        return answers.probability(self.fitted_, given)

    def sample(
        self, n_samples: int = 1, given: Given = None, random_state: Any = None
    ) -> pd.DataFrame:
        """Exact, independent rows. Without a `random_state`, each call draws new ones."""
        check_is_fitted(self)
        return answers.sample(self.fitted_, n_samples, given, seed_of(random_state))

    def impute(self, X: Any, draws: int | None = None, random_state: Any = None) -> Any:
        """A copy of `X` with each gap filled, given its row: the likeliest label, or the mean.

        With `draws`, that many copies whose gaps are drawn, one below the other, after a column
        `draw`. A column of the model's that `X` lacks is added.
        """
        frame, model = self._frame(X), self.fitted_
        table = model.codebook.filled_out(RawTable.of(frame))

        def filled(fillings: Fillings) -> pd.DataFrame:
            copy = frame.copy()
            for k, (rows, values) in sorted(fillings.items()):
                if k < frame.shape[1]:
                    copy.isetitem(k, put(frame.iloc[:, k], rows, values))
                else:
                    copy[table.keys[k]] = values
            return copy

        if draws is None:
            found = filled(imputation.fillings(model, table, self.unseen))
        else:
            each = imputation.drawn_fillings(
                model, table, self.unseen, draws, seed_of(random_state)
            )
            found = imputation.stacked(list(map(filled, each)))
        return found if isinstance(X, pd.DataFrame) else found.to_numpy()

    def transform(self, X: Any) -> Any:
        """`impute`, for a Pipeline."""
        return self.impute(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(
            self.feature_names_in_ if input_features is None else input_features, object
        )

    def _predicted(self, X: Any, column: Any) -> tuple[prediction.Prediction, pd.Index]:
        check_is_fitted(self)
        if column is None and len(targets := self.fitted_.training.get("targets", ())) != 1:
            raise InputError("name the column to predict, or fit with one target")
        name = targets[0] if column is None else column
        frame = self._frame(X, self.fitted_.codebook.names[self.fitted_.codebook.position(name)])
        found = prediction.predict(self.fitted_, RawTable.of(frame), name, self.unseen)
        for note in found.notes:
            warnings.warn(note, stacklevel=3)
        return found, frame.index

    def predict(self, X: Any, column: Any = None) -> Any:
        """For each row, the column's likeliest label or its mean, given the row's other cells.

        `X` need not have the column. By default it is the `target`.
        """
        found, index = self._predicted(X, column)
        values = pd.Series(found.values(), index, name=found.matched.column.title)
        return values if isinstance(X, pd.DataFrame) else values.to_numpy()

    def predict_proba(self, X: Any, column: Any = None) -> pd.DataFrame:
        """The same as probabilities, with a column for each label or bin."""
        found, index = self._predicted(X, column)
        labels = found.matched.column.decode(np.arange(found.chances.shape[1]), None, False)
        return pd.DataFrame(found.chances, index, pd.Index(list(labels)))

    def predict_interval(self, X: Any, column: Any = None) -> pd.DataFrame:
        """For a number or a date, `low` and `high`: a central 90% interval."""
        found, index = self._predicted(X, column)
        return pd.DataFrame(found.interval(), index)

    def explain(self, X: Any) -> pd.DataFrame:
        """Each row's `suspect_column`, `suspect_value`, `expected_value` and `surprise` in nats."""
        frame = self._frame(X)
        found = prediction.explain(self.fitted_, RawTable.of(frame), self.unseen)
        return pd.DataFrame(found, frame.index)

    def states(self, X: Any) -> pd.DataFrame:
        """In a star, each row's most probable `class`, and its probabilities `p_1`, `p_2`, ..."""
        frame = self._frame(X)
        return answers.states(self.fitted_, RawTable.of(frame), self.unseen).set_axis(frame.index)

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        model_file.save(self.fitted_, Path(path))

    @classmethod
    def of(cls, fitted: LabelledMixture) -> Self:
        (first, *others), codebook, facts = fitted.density.members, fitted.codebook, fitted.training
        chain, shape = fitted.density.is_chain, first.topology.shape
        model = cls(
            first.family.name if chain or not others else None, None if others else first.rank,
            first.purification if first.family.purified else 2, facts.get("plain", False),
            facts.get("seed", 0), weight=codebook.weight, counts=codebook.counts,
            missing=list(codebook.marks.labels) or None, merge_case=codebook.marks.merge_case,
            topology=None if chain or others else shape, target=facts.get("targets"),
        )  # fmt: skip
        return model._adopt(fitted)
