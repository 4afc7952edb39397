"""The usual tools for each job, at their own defaults unless a comment says otherwise."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.real_tables import numbers


def _one_hot():
    """Labels as indicators and numbers as z-scores, with the mean in a gap."""
    return make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_include="category"),
        ),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )


def mice_forest(gappy: pd.DataFrame) -> tuple[pd.DataFrame, Callable]:
    """Five rounds. It predicts, since its default of mean matching draws and so errs more.

    Also returns the function that completes a new table.
    """
    import miceforest

    def prepared(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.astype(types).set_axis(names, axis=1).reset_index(drop=True)

    def restored(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.set_axis(gappy.columns, axis=1).astype(gappy.dtypes.to_dict())

    labels = gappy.columns.difference(numbers(gappy))
    names = [f"c{k}" for k in range(gappy.shape[1])]
    types = {name: pd.CategoricalDtype(sorted(gappy[name].dropna().unique())) for name in labels}
    with warnings.catch_warnings(action="ignore"):
        kernel = miceforest.ImputationKernel(
            prepared(gappy), mean_match_candidates=0, random_state=0
        )
        kernel.mice(5)

    def complete(new: pd.DataFrame) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore"):
            return restored(kernel.impute_new_data(prepared(new)).complete_data())

    return restored(kernel.complete_data()), complete


def miss_forest(gappy: pd.DataFrame) -> pd.DataFrame:
    """Stekhoven and Bühlmann's loop, for four rounds of 100 trees.

    Its regression trees try a third of the inputs at a split and keep five rows in a leaf, as
    random forests do in R.
    """
    measured = numbers(gappy)
    starts = {n: gappy[n].mean() if n in measured else gappy[n].mode()[0] for n in gappy}
    filled, gaps = gappy.fillna(starts), gappy.isna()
    for _ in range(4):
        for name in gaps.sum().sort_values(kind="stable").loc[lambda count: count > 0].index:
            x, gap = pd.get_dummies(filled.drop(columns=name)).to_numpy(float), gaps[name]
            if name in measured:
                forest = RandomForestRegressor(
                    max_features=1 / 3, min_samples_split=5, random_state=0
                )
                guesses = forest.fit(x[~gap], filled[name][~gap]).predict(x[gap])
            else:
                codes, labels = pd.factorize(filled[name][~gap])
                forest = RandomForestClassifier(random_state=0).fit(x[~gap], codes)
                guesses = np.asarray(labels)[forest.predict(x[gap])]
            filled.loc[gap, name] = guesses
    return filled


def adversarial_forest(table: pd.DataFrame) -> pd.DataFrame:
    """arfpy. It gives fractions for whole numbers, so values are moved to the nearest real one."""
    np.in1d = np.isin  # it uses this old name, and finds its columns by position
    from arfpy.arf import arf

    np.random.seed(0)
    labels = table.columns.difference(numbers(table))
    frame = table.astype(dict.fromkeys(labels, "category")).set_axis(range(table.shape[1]), axis=1)
    with warnings.catch_warnings(action="ignore"):
        forest = arf(frame, verbose=False)
        forest.forde()
        drawn = forest.forge(len(table)).set_axis(table.columns, axis=1)
    for name in numbers(table):
        real = np.unique(table[name])
        drawn[name] = real[np.searchsorted((real[1:] + real[:-1]) / 2, drawn[name].astype(float))]
    return drawn.astype(table.dtypes.to_dict())


def sequential_cart(table: pd.DataFrame) -> pd.DataFrame:
    """As in synthpop: a cell is copied from a real row in its leaf, which has five or more."""
    rng, measured = np.random.default_rng(0), numbers(table)
    drawn = table.iloc[rng.integers(len(table), size=len(table)), :1].reset_index(drop=True)
    for name in table.columns[1:]:
        real, new = (pd.get_dummies(each[drawn.columns]).to_numpy(float) for each in (table, drawn))
        kind = DecisionTreeRegressor if name in measured else DecisionTreeClassifier
        values = table[name] if name in measured else pd.factorize(table[name])[0]
        tree = kind(min_samples_leaf=5, random_state=0).fit(real, values)
        order, wanted = np.argsort(leaves := tree.apply(real)), tree.apply(new)
        first, last = (np.searchsorted(leaves[order], wanted, side) for side in ("left", "right"))
        drawn[name] = table[name].array[order[rng.integers(first, last)]]
    return drawn


def boosting() -> HistGradientBoostingClassifier:
    """With early stopping on a small table too, where its log loss is otherwise far worse."""
    return HistGradientBoostingClassifier(early_stopping=True, random_state=0)


def logistic():
    return make_pipeline(_one_hot(), LogisticRegression(max_iter=2000))


def isolation_forest(table: pd.DataFrame) -> Callable:
    """A function that says how odd some rows are."""
    forest = make_pipeline(_one_hot(), IsolationForest(random_state=0)).fit(table)
    return lambda rows: -forest.score_samples(rows)


def nearest_neighbours(table: pd.DataFrame) -> Callable:
    """The same, by the mean distance to the five nearest other rows."""
    encoder = _one_hot().fit(table)
    search = NearestNeighbors(n_neighbors=5).fit(encoder.transform(table))
    return lambda rows: search.kneighbors(None if rows is table else encoder.transform(rows))[
        0
    ].mean(axis=1)
