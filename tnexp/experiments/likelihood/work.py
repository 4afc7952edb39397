"""Maximum-likelihood fits to a whole table."""

from collections.abc import Sequence

import numpy as np

from tnexp.api import model_file
from tnexp.api.labelled import Labelled, LabelledBayesNet, LabelledMixture
from tnexp.data.table import Table
from tnexp.errors import RunError
from tnexp.fitting.paper import fit_as_in_paper
from tnexp.fitting.search import search
from tnexp.fitting.settings import Budget, PaperTraining
from tnexp.fitting.spec import Spec
from tnexp.models.bayesnet import BayesNet
from tnexp.models.mixture import Mixture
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


def chain_outcome(fit: Fit, table: Table) -> Outcome:
    return outcome(LabelledMixture(Mixture.of(fit.network), table.codebook), table, fit.status)


def search_chain(
    table: Table, spec: Spec, budget: Budget, parents: Sequence[bytes], rng: np.random.Generator
) -> Outcome:
    chains = [model_file.load(parent, LabelledMixture).density.as_chain() for parent in parents]
    return chain_outcome(search(spec, NLL(table.rows), chains, budget, rng), table)


def search_graph(table: Table, _parents: Sequence[bytes], _rng: np.random.Generator) -> Outcome:
    graph, status = best_graph(table.rows)
    return outcome(LabelledBayesNet(BayesNet.fit(table.rows, graph), table.codebook), table, status)


def train_as_in_paper(
    table: Table, spec: Spec, how: PaperTraining, _parents: Sequence[bytes],
    rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    return chain_outcome(fit_as_in_paper(spec, NLL(table.rows), how, rng), table)
