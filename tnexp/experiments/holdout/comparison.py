"""`tnexp compare`: the held-out experiment on a user's table, a ranking, and a model to keep."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from tnexp.api import model_file
from tnexp.api.fit import fitted_to
from tnexp.api.labelled import Labelled, LabelledMixture
from tnexp.contraction.threads import serial_blas
from tnexp.data.rows import standard_error
from tnexp.data.splits import observations
from tnexp.data.table import Table
from tnexp.errors import InputError
from tnexp.experiments.checks import shapes
from tnexp.experiments.holdout.checks import chosen_by_validation
from tnexp.experiments.holdout.experiment import Holdout
from tnexp.experiments.on_tables import MIXTURE
from tnexp.experiments.stages import result_path
from tnexp.fitting.policy import REFIT_SECONDS
from tnexp.fitting.smoothed import Recipe
from tnexp.fitting.spec import Spec
from tnexp.fitting.teams import Teams
from tnexp.fitting.validated import Order, refit, restarts
from tnexp.models.bayesnet import GRAPHS
from tnexp.models.families import TABLE_FAMILIES
from tnexp.models.topology import CHAIN, STAR, TREE
from tnexp.runner.cells import digest
from tnexp.runner.config import validated
from tnexp.runner.results import read_result


def result_name(path: Path, out: Path) -> str:
    """By the table's name. If another table has had that, by its whole path too."""
    name = "compare_" + re.sub(r"\W+", "_", path.stem)[:60]
    with suppress(InputError):
        settings = read_result(result_path(out, name)).meta["settings"]
        if Path(settings["description"] or settings["datasets"][0]).resolve() != path.resolve():
            return f"{name}_{digest(str(path.resolve()))[:6]}"
    return name


def experiment_for(
    path: Path, models: Sequence[str], ranks: str, purification: str, shape: str | None, seed: int
) -> Holdout:
    """The three Bayesian networks take part unless `models` picks among them."""
    everything = not (models or shape)
    networks = [] if set(models) & set(GRAPHS) else GRAPHS
    settings = {
        "kind": "holdout",
        "description": str(path.resolve()),
        "datasets": [str(path)],
        "models": [*(models or TABLE_FAMILIES), *networks, *[MIXTURE] * everything],
        "topology": [CHAIN, TREE] if everything else [shape or CHAIN],
        "latent_classes": everything,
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
    models = [model_file.load(out / name, Labelled) for name in rows["model_file"]]
    logs = [model.density.log_prob(test.codes) for model in models]
    gaps = [
        f"{test.nll(each - logs[0]):.3f} ± {standard_error(each - logs[0], test.weights):.3f}"
        for each in logs
    ]
    classes = (rows["model"] == "hmm") & (shapes(rows) == STAR)
    return pd.DataFrame(
        {
            "model": rows["model"]
            .replace(MIXTURE, "mixture (fit's default)")
            .mask(classes, "hmm (latent classes)"),
            **({"topology": rows["topology"].fillna("-")} if "topology" in rows else {}),
            "rank": rows["rank"].astype("string").fillna("-"),
            "parameters": rows["n_params"],
            "training NLL": rows["nll"],
            "held-out NLL": [f"{r.test_nll:.3f} ± {r.test_se:.3f}" for r in rows.itertuples()],
            "behind the first": ["-", *gaps[1:]],
            "": rows["status"]
            .where(rows["model"].isin(GRAPHS), "")
            .str.removeprefix("exact")
            .str.strip(", "),
        }
    ).set_axis(pd.RangeIndex(1, len(rows) + 1))


def best_network(
    table: Table, frame: pd.DataFrame, shape: str, out: Path, seed: int
) -> LabelledMixture | None:
    """The network of that shape that validates best, fitted again to all rows."""
    networks = frame[frame["rank"].notna() & (shapes(frame) == shape)]
    if networks.empty:
        return None
    row = networks.loc[networks["valid_nll"].idxmin()]
    fitted = model_file.load(out / row["model_file"], LabelledMixture)
    how, topology = fitted.training, fitted.density.members[0].topology.visible
    recipe = Recipe(Spec.of_row(row), topology, how["smoothing"], how["start"], how["blur"])
    data = Teams(observations(table.rows), rng := np.random.default_rng(seed))
    with serial_blas():
        starts = restarts(recipe, data, how["checkpoint"], REFIT_SECONDS)
        best = refit([Order(recipe, how["checkpoint"], 1.0, 0, starts)], data, rng)
        return fitted_to(
            table, best, plain=False, seed=seed, smoothing=recipe.smoothing,
            valid_nll=float(row["valid_nll"]), status=row["status"],
        )  # fmt: skip
