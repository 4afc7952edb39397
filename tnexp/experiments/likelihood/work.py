"""Maximum-likelihood fits to a whole table."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tnexp.api import model_file
from tnexp.api.labelled import Labelled, LabelledBayesNet, LabelledMixture
from tnexp.data.table import Table
from tnexp.errors import RunError
from tnexp.fitting.paper import fit_as_in_paper
from tnexp.fitting.search import explore, search
from tnexp.fitting.settings import Budget, PaperTraining
from tnexp.fitting.spec import Spec
from tnexp.models.bayesnet import BayesNet
from tnexp.models.mixture import Mixture
from tnexp.models.topology import Topology
from tnexp.optimise.objectives import NLL
from tnexp.optimise.protocols import Fit
from tnexp.runner.cells import Outcome
from tnexp.structure.graphs import best_graph


def outcome(model: Labelled, table: Table, status: str) -> Outcome:
    """The model file, and the NLL as recomputed from it: no optimiser scores itself."""
    density = model_file.load(saved := model_file.dump(model), type(model)).density
    if not np.isfinite(nll := table.rows.nll(density.log_prob(table.rows.codes))):
        raise RunError("the fitted model gives a training row probability 0")
    return Outcome({"nll": nll, "n_params": density.n_params, "status": status}, saved)


def fit_outcome(fit: Fit, table: Table) -> Outcome:
    return outcome(LabelledMixture(Mixture.of(fit.network), table.codebook), table, fit.status)


def search_network(
    table: Table, topology: Topology, spec: Spec, budget: Budget, parents: Sequence[bytes],
    rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    smaller = [model_file.load(parent, LabelledMixture).density.members[0] for parent in parents]
    attempt = partial(explore, topology=topology)
    return fit_outcome(search(spec, NLL(table.rows), smaller, budget, rng, attempt), table)


def search_graph(table: Table, _parents: Sequence[bytes], _rng: np.random.Generator) -> Outcome:
    graph, status = best_graph(table.rows)
    return outcome(LabelledBayesNet(BayesNet.fit(table.rows, graph), table.codebook), table, status)


def train_as_in_paper(
    table: Table, spec: Spec, how: PaperTraining, _parents: Sequence[bytes],
    rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    return fit_outcome(fit_as_in_paper(spec, NLL(table.rows), how, rng), table)
