"""Fits to training rows, tuned on validation rows, and scored once on test rows."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tnexp.api import model_file
from tnexp.api.labelled import Labelled, LabelledBayesNet, LabelledMixture
from tnexp.data.codebook import Codebook
from tnexp.data.rows import Rows
from tnexp.fitting.selection import Fold, Tuner
from tnexp.fitting.settings import FitOptions
from tnexp.fitting.smoothed import STARTS, Recipe
from tnexp.fitting.spec import Spec
from tnexp.fitting.validated import fit_validated
from tnexp.models.bayesnet import BayesNet
from tnexp.models.mixture import Mixture
from tnexp.models.topology import Topology
from tnexp.runner.cells import Outcome
from tnexp.structure.dependence import chow_liu
from tnexp.structure.graphs import best_graph
from tnexp.structure.orders import candidate_chains

_PSEUDO_COUNTS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


class Split(NamedTuple):
    train: Rows
    valid: Rows
    test: Rows
    codebook: Codebook

    def by_measure(self) -> dict[str, Rows]:
        return {"nll": self.train, "valid_nll": self.valid, "test_nll": self.test}


def standard_error(values: np.ndarray, rows: Rows) -> float:
    """Of the weighted mean of one value for each row."""
    variance = np.average(
        (values - np.average(values, weights=rows.weights)) ** 2, weights=rows.weights
    )
    return float(np.sqrt(variance / max(rows.total - 1, 1)))


def scored(split: Split, model: Labelled, /, **facts: Any) -> Outcome:
    """The model file, and every NLL as recomputed from it."""
    density = model_file.load(saved := model_file.dump(model), type(model)).density
    logs = {measure: density.log_prob(rows.codes) for measure, rows in split.by_measure().items()}
    row = {measure: rows.nll(logs[measure]) for measure, rows in split.by_measure().items()}
    row |= {"test_se": standard_error(logs["test_nll"], split.test), "n_params": density.n_params}
    if isinstance(model, LabelledMixture):
        row["reordered"] = model.order != sorted(model.order)
    return Outcome(row | facts, saved)


def list_chains(split: Split, _parents: Sequence[bytes], rng: np.random.Generator) -> Outcome:
    """The column orders among which each chain of a split picks. No model has a say in them."""
    orders = [chain.columns for chain in candidate_chains(split.train, rng)]
    return Outcome({}, json.dumps(orders).encode(), is_model=False)


def tune_chain(
    split: Split, spec: Spec, budget: float, parents: Sequence[bytes], rng: np.random.Generator
) -> Outcome:
    """Every model tries every order, whatever that costs; `budget` is for its other choices."""
    chains = list(map(Topology.path, json.loads(parents[0])))
    fold, seed = Fold(split.train, split.valid), int(rng.integers(2**63))
    tuner = Tuner(Recipe(spec, chains[0]), [fold], np.inf, False, seed)
    tuner.among("topology", chains)
    tuner.left = budget - tuner.best.cost
    if spec.family.nonnegative:
        tuner.among("start", STARTS)
    tuner.blur()
    tuner.smoothing()
    recipe, _, checkpoint, network, _, status = tuner.best
    facts = {
        "smoothing": recipe.smoothing,
        "start": recipe.start,
        "blur": recipe.blur,
        "checkpoint": checkpoint,
    }
    model = LabelledMixture(Mixture.of(network), split.codebook, facts)
    return scored(split, model, status=status, smoothing=recipe.smoothing)


def select_and_fit(
    split: Split, options: FitOptions, _parents: Sequence[bytes], rng: np.random.Generator
) -> Outcome:
    """What `tnexp fit` does, with the split's validation rows, fitted to its training rows."""
    mixture, facts = fit_validated(split.train, [Fold(split.train, split.valid)], options, rng)
    family, size = mixture.members[0].family, mixture.members[0].purification
    return scored(
        split, LabelledMixture(mixture, split.codebook, facts), model=family.name,
        rank=mixture.rank, members=len(mixture.members), status=facts["status"],
        purification=size if family.purified else None,
    )  # fmt: skip


def tune_graph(
    split: Split, name: str, _parents: Sequence[bytes], _rng: np.random.Generator
) -> Outcome:
    train, valid = split.train, split.valid
    if name == "bayesnet":
        graph, status = best_graph(train)
    else:
        graph = chow_liu(train) if name == "chow_liu" else [()] * len(train.sizes)
        status = "exact" + ", on available cases" * train.has_gaps
    fits = {count: BayesNet.fit(train, graph, count) for count in _PSEUDO_COUNTS}
    best = min(fits, key=lambda count: valid.nll(fits[count].log_prob(valid.codes)))
    model = LabelledBayesNet(fits[best], split.codebook, name)
    return scored(split, model, status=status, smoothing=best)
