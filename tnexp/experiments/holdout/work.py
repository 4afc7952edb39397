"""Fits to training rows, tuned on validation rows, and scored once on test rows."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnexp.data.codebook import Codebook
from tnexp.data.rows import Rows
from tnexp.estimators.dependence import chow_liu
from tnexp.estimators.network import Network
from tnexp.estimators.ordering import candidate_orders
from tnexp.estimators.selection import Fold, Recipe, Tuner
from tnexp.estimators.structure import best_graph
from tnexp.estimators.validated import FitOptions, fit_validated
from tnexp.models.labelled import LabelledChain
from tnexp.runner.cells import Outcome
from tnexp.training.model import Model
from tnexp.training.smoothed import STARTS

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


def scorer(saved: bytes, codebook: Codebook) -> Callable[[Rows], np.ndarray]:
    """The log-probabilities that a saved chain gives to rows in the order of `codebook`."""
    model = LabelledChain.load(saved)
    places = {name: k for k, name in enumerate(codebook.names)}
    order = [places[name] for name in model.codebook.names]
    return lambda rows: model.chain.log_prob(rows.codes[:, order])


def scored(
    split: Split, saved: bytes, log_prob: Callable[[Rows], np.ndarray], **facts: Any
) -> Outcome:
    logs = log_prob(split.test)
    row = {
        "nll": split.train.nll(log_prob(split.train)),
        "valid_nll": split.valid.nll(log_prob(split.valid)),
        "test_nll": split.test.nll(logs),
        "test_se": standard_error(logs, split.test),
    }
    return Outcome(row | facts, saved)


def list_orders(split: Split, _parents: Sequence[bytes], rng: np.random.Generator) -> Outcome:
    """The column orders among which each chain of a split picks. No model has a say in them."""
    return Outcome({}, json.dumps(candidate_orders(split.train, rng)).encode(), is_model=False)


def tune_chain(
    split: Split, model: Model, budget: float, parents: Sequence[bytes], rng: np.random.Generator
) -> Outcome:
    """Every model tries every order, whatever that costs; `budget` is for its other choices."""
    orders = list(map(tuple, json.loads(parents[0])))
    fold, seed = Fold(split.train, split.valid), int(rng.integers(2**63))
    tuner = Tuner(Recipe(model, orders[0]), [fold], np.inf, False, seed)
    tuner.among("order", orders)
    tuner.left = budget - tuner.best.cost
    if model.family.nonnegative:
        tuner.among("start", STARTS)
    tuner.smoothing()
    recipe, _, stage, chain, _, status = tuner.best
    facts = {"smoothing": recipe.smoothing, "start": recipe.start, "stage": stage}
    saved = LabelledChain(chain, split.codebook.reordered(recipe.order), facts).to_bytes()
    return scored(
        split, saved, scorer(saved, split.codebook), n_params=chain.n_params, status=status,
        smoothing=recipe.smoothing, reordered=recipe.order != orders[0],
    )  # fmt: skip


def select_and_fit(
    split: Split, options: FitOptions, _parents: Sequence[bytes], rng: np.random.Generator
) -> Outcome:
    """What `tnexp fit` does, with the split's validation rows, fitted to its training rows."""
    chain, order, facts = fit_validated(split.train, [Fold(split.train, split.valid)], options, rng)
    saved = LabelledChain(chain, split.codebook.reordered(order), facts).to_bytes()
    return scored(
        split, saved, scorer(saved, split.codebook),
        model=chain.family.name, rank=chain.rank, members=chain.members,
        purification=chain.purification if chain.family.purified else None,
        reordered=list(order) != sorted(order), n_params=chain.n_params, status=facts["status"],
    )  # fmt: skip


def tune_network(
    split: Split, name: str, _parents: Sequence[bytes], _rng: np.random.Generator
) -> Outcome:
    train, valid = split.train, split.valid
    if name == "bayesnet":
        graph, status = best_graph(train)
    else:
        graph = chow_liu(train) if name == "chow_liu" else [()] * len(train.sizes)
        status = "exact" + ", on available cases" * train.has_gaps
    networks = {count: Network.fit(train, graph, count) for count in _PSEUDO_COUNTS}
    best = min(networks, key=lambda count: valid.nll(networks[count].log_prob(valid.codes)))
    saved = networks[best].to_bytes(name, split.codebook)
    network = Network.load(saved)[0]
    return scored(
        split, saved, lambda rows: network.log_prob(rows.codes),
        n_params=network.n_params, status=status, smoothing=best,
    )  # fmt: skip
