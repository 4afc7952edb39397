"""A statistician's four jobs on real tables, beside the usual tools, on the same splits and masks.

Each result is a row of (table, job, tool, measure, value). `seconds` is CPU time over all cores.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks import rivals
from benchmarks.real_tables import DEVELOPMENT, SOURCES, load, numbers
from tnexp import DensityModel

Results = Iterator[tuple[str, dict[str, float]]]
# Imputation and the search for errors take at most this many rows, for the forests' sake.
_ROWS = 5000


def timed(job: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = time.process_time()
    return job(*args), time.process_time() - start


def repeats(table: pd.DataFrame) -> range:
    """A small table is noisy, so it gets several masks or splits."""
    return range(3 if len(table) < 1000 else 1)


def hidden(table: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


def errors(table: pd.DataFrame, gappy: pd.DataFrame, filled: pd.DataFrame) -> dict[str, float]:
    """Means over columns: of a label's accuracy, and of a number's RMSE over its SD."""
    gaps, measured = gappy.isna(), numbers(table)
    right = (table.astype(object) == filled.astype(object))[gaps].drop(columns=measured)
    squares = ((filled[measured] - table[measured])[gaps[measured]] ** 2).mean()
    return {
        "accuracy": right.astype(float).mean().mean(),
        "rmse": (squares**0.5 / table[measured].std()).mean(),
    }


def impute(table: pd.DataFrame, _: str, tools: list[str]) -> Results:
    """15% of the cells are hidden. `seconds_new` is for completing the table under another mask."""

    def ours(gappy: pd.DataFrame) -> tuple[pd.DataFrame, Callable]:
        model = DensityModel(unseen="missing").fit(gappy)
        return model.impute(gappy), model.impute

    imputers = {
        "tnexp": ours,
        "miceforest": rivals.mice_forest,
        "missforest": lambda gappy: (rivals.miss_forest(gappy), None),
    }
    for seed in repeats(table := table[:_ROWS]):
        gappy = hidden(table, 0.15, seed)
        for tool in filter(imputers.get, tools):
            (filled, complete), seconds = timed(imputers[tool], gappy)
            new = {"seconds_new": timed(complete, hidden(table, 0.15, 9))[1]} if complete else {}
            yield tool, errors(table, gappy, filled) | {"seconds": seconds} | new


def auc(labels: pd.Series, chances: np.ndarray) -> float:
    if chances.shape[1] == 2:
        return roc_auc_score(labels, chances[:, 1])
    return roc_auc_score(labels, chances, multi_class="ovr")


def synthesise(table: pd.DataFrame, target: str, tools: list[str]) -> Results:
    """From 70% of the rows. `detector` is the AUC with which boosting tells them from the rest.

    `utility` is the AUC on those real rows of boosting that was trained on the synthetic ones, and
    `copies` the share of these that equal a training row. The tool "real" is real rows.
    """

    def ours(train: pd.DataFrame) -> pd.DataFrame:
        return DensityModel().fit(train).sample(len(train), random_state=0)

    makers = {"tnexp": ours, "arfpy": rivals.adversarial_forest, "cart": rivals.sequential_cart}
    for seed in repeats(table):
        train = table.sample(frac=0.7, random_state=seed)
        test, train = table.drop(train.index), train.reset_index(drop=True)
        known = set(train.itertuples(index=False))

        def utility(rows: pd.DataFrame, test: pd.DataFrame = test) -> float:
            model = rivals.boosting().fit(rows.drop(columns=target), rows[target])
            return auc(test[target], model.predict_proba(test.drop(columns=target)))

        def copies(rows: pd.DataFrame, known: set = known) -> float:
            return float(np.mean([row in known for row in rows.itertuples(index=False)]))

        if "real" in tools:
            yield "real", {"utility": utility(train), "copies": copies(test)}
        for tool in filter(makers.get, tools):
            drawn, seconds = timed(makers[tool], train)
            drawn = drawn.astype(table.dtypes.to_dict())
            both, fake = pd.concat([test, drawn]), np.repeat([0, 1], [len(test), len(drawn)])
            folds = StratifiedKFold(3, shuffle=True, random_state=0)
            guess = cross_val_predict(
                rivals.boosting(), both, fake, cv=folds, method="predict_proba"
            )
            quality = {"detector": auc(fake, guess), "utility": utility(drawn)}
            yield tool, quality | {"copies": copies(drawn), "seconds": seconds}


def predict(table: pd.DataFrame, target: str, tools: list[str]) -> Results:
    """From three quarters of the rows. In `_gaps`, 20% of the test rows' inputs are hidden."""

    def ours(train: pd.DataFrame) -> Callable:
        model = DensityModel(target=target, unseen="missing").fit(train)
        return lambda x: model.predict_proba(x)[sorted(train[target].unique())].to_numpy()

    def rival(make: Callable, train: pd.DataFrame) -> Callable:
        return make().fit(train.drop(columns=target), train[target]).predict_proba

    learners = {name: partial(rival, getattr(rivals, name)) for name in ("boosting", "logistic")}
    for fold in range(4 if len(table) < 5000 else 1):
        test = table[fold::4]
        train, x, y = table.drop(test.index), test.drop(columns=target), test[target]
        for tool in filter((learners := learners | {"tnexp": ours}).get, tools):
            chances, seconds = timed(learners[tool], train)
            found = {"seconds": seconds}
            for suffix, each in ("", chances(x)), ("_gaps", chances(hidden(x, 0.2, fold))):
                found |= {f"auc{suffix}": auc(y, each), f"log_loss{suffix}": log_loss(y, each)}
            yield tool, found


def corrupted(table: pd.DataFrame, seed: int, swapped: bool) -> tuple[pd.DataFrame, pd.Series]:
    """In 5% of the rows, one cell gets another of its column's values. Also returns their columns.

    If `swapped`, the value is a random row's, and else each distinct one is as likely.
    """
    rng, dirty, columns = np.random.default_rng(seed), table.copy(), {}
    for row in rng.choice(len(table), len(table) // 20, replace=False):
        name = columns[row] = rng.choice(table.columns)
        others = table[name][table[name] != table[name][row]]
        dirty.loc[row, name] = rng.choice(others if swapped else others.unique())
    return dirty, pd.Series(columns)


def find_errors(table: pd.DataFrame, _: str, tools: list[str]) -> Results:
    """The average precision with which corrupted rows come first.

    Either the tool is fitted to the corrupted table itself (`own`), or to three quarters of the
    clean rows, and then sees eight corrupted copies of the rest (`new`).
    """

    def ours(train: pd.DataFrame) -> Callable:
        model = DensityModel(unseen="missing").fit(train)
        return lambda rows: model.explain(rows)["surprise"]

    finders = {
        "tnexp": ours,
        "isolation": rivals.isolation_forest,
        "neighbours": rivals.nearest_neighbours,
    }
    for seed in repeats(table := table[:_ROWS]):
        test = table[seed::4]
        later = pd.concat([test] * 8, ignore_index=True)
        for tool in filter(finders.get, tools):
            clean, seconds = timed(finders[tool], table.drop(test.index))
            found = {"seconds": seconds}
            for kind in "random", "swapped":
                for rows, name in (table, "own"), (later, "new"):
                    dirty, columns = corrupted(rows, seed, kind == "swapped")
                    odd = (finders[tool](dirty) if name == "own" else clean)(dirty)
                    wrong = dirty.index.isin(columns.index)
                    found[f"{name}_{kind}"] = average_precision_score(wrong, odd)
            yield tool, found


JOBS = [impute, synthesise, predict, find_errors]
TOOLS = ["tnexp", "miceforest", "missforest", "arfpy", "cart", "real"]
TOOLS += ["boosting", "logistic", "isolation", "neighbours"]


def main(
    names: Iterable[str] = SOURCES, jobs: list = JOBS, tools: list[str] = TOOLS
) -> pd.DataFrame:
    few, rows = hidden(load("heart"), 0.1, 0), []
    DensityModel(effort=0.1).fit(few).impute(few)  # compiles
    for name in names:
        table, half = load(name), "development" if name in DEVELOPMENT else "apart"
        for job in jobs:
            for tool, found in job(table, SOURCES[name].target, tools):
                rows += [(half, name, job.__name__, tool, *item) for item in found.items()]
            print(name, job.__name__, file=sys.stderr)
    keys = ["half", "table", "job", "tool", "measure"]
    return (
        pd.DataFrame(rows, columns=[*keys, "value"]).groupby(keys, sort=False).mean().reset_index()
    )
