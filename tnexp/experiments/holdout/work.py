"""Fits to training rows, tuned on validation rows, and scored once on test rows."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tnexp.api import model_file
from tnexp.api.labelled import Labelled, LabelledBayesNet, LabelledMixture
from tnexp.data.codebook import Codebook
from tnexp.data.rows import Rows, standard_error
from tnexp.fitting.choices import topologies
from tnexp.fitting.selection import Fold, Study, Tuner
from tnexp.fitting.settings import FitOptions
from tnexp.fitting.smoothed import Recipe
from tnexp.fitting.spec import Spec
from tnexp.fitting.starts import STARTS
from tnexp.fitting.teams import Teams
from tnexp.fitting.validated import fit_validated
from tnexp.models.bayesnet import BayesNet
from tnexp.models.mixture import Mixture
from tnexp.models.topology import STAR, Topology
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


def scored(split: Split, model: Labelled, /, **facts: Any) -> Outcome:
    """The model file, and every NLL as recomputed from it."""
    density = model_file.load(saved := model_file.dump(model), type(model)).density
    logs = {measure: density.log_prob(rows.codes) for measure, rows in split.by_measure().items()}
    row = {measure: rows.nll(logs[measure]) for measure, rows in split.by_measure().items()}
    row |= {
        "test_se": standard_error(logs["test_nll"], split.test.weights),
        "n_params": density.n_params,
    }
    if isinstance(model, LabelledMixture):
        row["reordered"] = model.order != sorted(model.order)
    return Outcome(row | facts, saved)


def list_chains(split: Split, _parents: Sequence[bytes], rng: np.random.Generator) -> Outcome:
    """The column orders among which each chain of a split picks. No model has a say in them."""
    orders = [chain.columns for chain in candidate_chains(split.train, rng)]
    return Outcome({}, json.dumps(orders).encode(), is_model=False)


def tune_network(
    split: Split, shape: str, spec: Spec, budget: float, parents: Sequence[bytes],
    rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    """Every chain tries every order: at its own rank if the `budget` allows, and else at rank 2."""
    fold = Fold(Teams(split.train, rng), split.valid)
    first, *others = (
        map(Topology.path, json.loads(parents[0]))
        if parents
        else topologies(shape, fold.train.rows, rng)
    )
    study, recipe = Study([fold], int(rng.integers(2**63))), Recipe(spec, first)
    if others:
        cheap = study.cost(recipe, 4) * (1 + len(others)) <= budget
        tuner = Tuner(
            study, recipe if cheap else Recipe(spec._replace(rank=min(2, spec.rank)), first)
        )
        tuner.among("topology", others)
        recipe = tuner.best.recipe._replace(spec=spec)
    study.left = budget
    tuner = Tuner(study, recipe)
    if spec.family.nonnegative and shape != STAR:
        tuner.among("start", STARTS)
    tuner.blur()
    tuner.smoothing()
    recipe, *_, checkpoint, network, status = tuner.best
    facts = {"smoothing": recipe.smoothing, "start": recipe.start, "blur": recipe.blur}
    model = LabelledMixture(Mixture.of(network), split.codebook, facts | {"checkpoint": checkpoint})
    return scored(split, model, status=status, smoothing=recipe.smoothing)


def select_and_fit(
    split: Split, options: FitOptions, told: bool, _parents: Sequence[bytes],
    rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    """What `tnexp fit` does, with the split's validation rows, fitted to its training rows.

    If the choice is to be `told`, the row gets the first member's family and topology.
    """
    train = Teams(split.train, rng)
    mixture, facts = fit_validated(train, [Fold(train, split.valid)], options, rng)
    first, row = mixture.members[0], {"members": len(mixture.members), "status": facts["status"]}
    if told:
        row |= {"model": first.family.name, "rank": mixture.rank, "topology": first.topology.shape}
        row["purification"] = first.purification if first.family.purified else None
    return scored(split, LabelledMixture(mixture, split.codebook, facts), **row)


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
