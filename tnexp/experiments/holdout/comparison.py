"""`tnexp compare`: the held-out experiment on a user's table, a ranking, and a model to keep."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tnexp.contraction.threads import serial_blas
from tnexp.data.splits import observations
from tnexp.data.table import Table
from tnexp.estimators.fitting import labelled
from tnexp.estimators.network import NETWORKS, Network
from tnexp.estimators.selection import Recipe
from tnexp.estimators.validated import refit
from tnexp.experiments.holdout.checks import chosen_by_validation
from tnexp.experiments.holdout.experiment import Holdout
from tnexp.experiments.holdout.work import scorer, standard_error
from tnexp.experiments.on_tables import TABLE_MODELS
from tnexp.models.labelled import LabelledChain
from tnexp.runner.config import validated
from tnexp.training.model import Model


def result_name(path: Path) -> str:
    return "compare_" + re.sub(r"\W+", "_", path.stem)[:60]


def experiment_for(
    path: Path, models: Sequence[str], ranks: str, purification: str, seed: int
) -> Holdout:
    """The three networks take part unless `models` picks among them."""
    networks = [] if set(models) & set(NETWORKS) else NETWORKS
    settings = {
        "kind": "holdout",
        "datasets": [str(path)],
        "models": [*(models or TABLE_MODELS), *networks],
        "ranks": ranks,
        "purification": purification,
        "seed": seed,
        "split_seed": seed,
    }
    return validated(Holdout, settings, "compare")


def ranking(experiment: Holdout, table: Table, frame: pd.DataFrame, out: Path) -> pd.DataFrame:
    """Each model at the rank that validates best, sorted by test NLL.

    The gap to the first has its own, smaller standard error, since all see the same test rows.
    """
    rows = chosen_by_validation(frame).sort_values("test_nll")
    test = experiment.split(table, 0).test
    logs = []
    for row in rows.itertuples():
        saved = (out / row.model_file).read_bytes()
        is_network = row.model in NETWORKS
        logs.append(
            Network.load(saved)[0].log_prob(test.codes)
            if is_network
            else scorer(saved, table.codebook)(test)
        )
    gaps = [
        f"{test.nll(each - logs[0]):.3f} ± {standard_error(each - logs[0], test):.3f}"
        for each in logs
    ]
    return pd.DataFrame(
        {
            "model": rows["model"],
            "rank": rows["rank"].astype("string").fillna("-"),
            "parameters": rows["n_params"],
            "training NLL": rows["nll"],
            "held-out NLL": [f"{r.test_nll:.3f} ± {r.test_se:.3f}" for r in rows.itertuples()],
            "behind the first": ["-", *gaps[1:]],
            "": rows["status"]
            .where(rows["model"].isin(NETWORKS), "")
            .str.removeprefix("exact")
            .str.strip(", "),
        }
    ).set_axis(pd.RangeIndex(1, len(rows) + 1))


def best_chain(table: Table, frame: pd.DataFrame, out: Path, seed: int) -> LabelledChain | None:
    """The chain model that validates best, fitted again to all rows."""
    chains = frame[~frame["model"].isin(NETWORKS)]
    if chains.empty:
        return None
    row = chains.loc[chains["valid_nll"].idxmin()]
    fitted, rows = LabelledChain.load(out / row["model_file"]), observations(table.rows)
    order, how = tuple(map(table.codebook.position, fitted.codebook.names)), fitted.training
    recipe = Recipe(Model.of_row(row), order, how["smoothing"], how["start"])
    with serial_blas():
        chain = refit(recipe, how["stage"], rows, 5.0, False, np.random.default_rng(seed))
    facts = {"plain": False, "seed": seed, "rows": len(table.rows), "smoothing": recipe.smoothing}
    facts |= {
        "nll": rows.nll(chain.log_prob(rows.codes[:, order])),
        "valid_nll": float(row["valid_nll"]),
    }
    return labelled(chain, table, order, facts | {"status": row["status"]})
