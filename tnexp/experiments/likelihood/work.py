"""Maximum-likelihood fits to a whole table."""

from collections.abc import Sequence

import numpy as np

from tnexp.data.rows import Rows
from tnexp.data.table import Table
from tnexp.errors import RunError
from tnexp.estimators.network import Network
from tnexp.estimators.structure import best_graph
from tnexp.models.labelled import LabelledChain
from tnexp.runner.cells import Outcome
from tnexp.training.fit import Fit
from tnexp.training.model import Model
from tnexp.training.protocol import Protocol, fit_as_in_paper
from tnexp.training.search import Budget, search
from tnexp.training.target import Target


def _outcome(saved: bytes, logs: np.ndarray, rows: Rows, n_params: int, status: str) -> Outcome:
    nll = rows.nll(logs)
    if not np.isfinite(nll):
        raise RunError("the fitted model gives a training row probability 0")
    return Outcome({"nll": nll, "n_params": n_params, "status": status}, saved)


def chain_outcome(fit: Fit, table: Table) -> Outcome:
    """The model file, and the NLL as recomputed from it: no optimiser scores itself."""
    saved = LabelledChain(fit.chain, table.codebook).to_bytes()
    chain = LabelledChain.load(saved).chain
    return _outcome(saved, chain.log_prob(table.rows.codes), table.rows, chain.n_params, fit.status)


def network_outcome(network: Network, table: Table, status: str) -> Outcome:
    saved = network.to_bytes("bayesnet", table.codebook)
    logs = Network.load(saved)[0].log_prob(table.rows.codes)
    return _outcome(saved, logs, table.rows, network.n_params, status)


def search_chain(
    table: Table, model: Model, budget: Budget, parents: Sequence[bytes], rng: np.random.Generator
) -> Outcome:
    chains = [LabelledChain.load(parent).chain for parent in parents]
    return chain_outcome(search(model, Target(table.rows), chains, budget, rng), table)


def search_network(table: Table, _parents: Sequence[bytes], _rng: np.random.Generator) -> Outcome:
    graph, status = best_graph(table.rows)
    return network_outcome(Network.fit(table.rows, graph), table, status)


def train_as_in_paper(
    table: Table,
    model: Model,
    protocol: Protocol,
    _parents: Sequence[bytes],
    rng: np.random.Generator,
) -> Outcome:
    return chain_outcome(fit_as_in_paper(model, Target(table.rows), protocol, rng), table)
