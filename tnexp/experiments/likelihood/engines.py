"""The baselines by pomegranate, each beside tnexp doing the same job."""

import time
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from tnexp.api.labelled import LabelledBayesNet
from tnexp.data.table import Table
from tnexp.experiments.likelihood import pomegranate
from tnexp.experiments.likelihood.work import fit_outcome, outcome
from tnexp.fitting import moves
from tnexp.fitting.spec import Spec
from tnexp.models.bayesnet import BayesNet
from tnexp.models.hmm import chain_of_hmm, hmm_of_chain
from tnexp.optimise.em import em
from tnexp.optimise.objectives import NLL
from tnexp.optimise.protocols import Fit
from tnexp.runner.cells import Outcome
from tnexp.structure.graphs import best_graph


def _timed[T](job: Callable[[], T]) -> tuple[T, float]:
    """The job's result and its CPU seconds."""
    start = time.thread_time()
    return job(), time.thread_time() - start


def _beside(theirs: Outcome, seconds: float, our_nll: float, our_seconds: float) -> Outcome:
    ours = {"engine_seconds": seconds, "tnexp_nll": our_nll, "tnexp_seconds": our_seconds}
    return theirs._replace(row=theirs.row | ours)


def hmm_by_both(
    table: Table, model: Spec, steps: int, _parents: Sequence[bytes], rng: np.random.Generator
) -> Outcome:
    """The same number of plain Baum-Welch steps from the same random start."""
    rows, objective = table.rows, NLL(table.rows)
    start = moves.random_start(model.blank(rows.sizes, trimmed=False), objective, rng)
    their_steps = pomegranate.baum_welch_steps(hmm_of_chain(start), rows)
    next(em(start, objective))  # loading code is not part of either time
    pomegranate.start()
    theirs, seconds = _timed(lambda: next(islice(their_steps, steps - 1, None)))
    ours, our_seconds = _timed(lambda: next(islice(em(start, NLL(rows), False), steps, None)))
    return _beside(fit_outcome(Fit(chain_of_hmm(theirs)), table), seconds, ours.loss, our_seconds)


def network_by_both(table: Table, _parents: Sequence[bytes], _rng: np.random.Generator) -> Outcome:
    """The graph is tnexp's for both: pomegranate's exact search does not finish on these tables."""
    rows = table.rows
    graph, status = best_graph(rows)
    pomegranate.start()
    theirs, seconds = _timed(lambda: pomegranate.fit_network(rows, graph))
    ours, our_seconds = _timed(lambda: BayesNet.fit(rows, graph))
    scored = outcome(LabelledBayesNet(theirs, table.codebook), table, status)
    return _beside(scored, seconds, rows.nll(ours.log_prob(rows.codes)), our_seconds)
