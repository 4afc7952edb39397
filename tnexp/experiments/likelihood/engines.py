"""The baselines by pomegranate, each beside tnexp doing the same job."""

import time
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

from tnexp.data.table import Table
from tnexp.estimators import pomegranate
from tnexp.estimators.network import Network
from tnexp.estimators.structure import best_graph
from tnexp.experiments.likelihood.work import chain_outcome, network_outcome
from tnexp.models.hmm import chain_of_hmm, hmm_of_chain
from tnexp.runner.cells import Outcome
from tnexp.training import moves
from tnexp.training.em import em_steps
from tnexp.training.fit import BUDGET, Fit
from tnexp.training.model import Model
from tnexp.training.target import Target

T = TypeVar("T")


def _timed(job: Callable[[], T]) -> tuple[T, float]:
    """The job's result and its CPU seconds."""
    start = time.thread_time()
    return job(), time.thread_time() - start


def _beside(outcome: Outcome, seconds: float, our_nll: float, our_seconds: float) -> Outcome:
    ours = {"engine_seconds": seconds, "tnexp_nll": our_nll, "tnexp_seconds": our_seconds}
    return outcome._replace(row=outcome.row | ours)


def hmm_by_both(
    table: Table, model: Model, steps: int, _parents: Sequence[bytes], rng: np.random.Generator
) -> Outcome:
    """The same number of plain Baum-Welch steps from the same random start."""
    rows, target = table.rows, Target(table.rows)
    bonds = [1, *[model.rank] * (len(rows.sizes) - 1), 1]
    start = moves.random_chain(model.family, target, bonds, 1, rng)
    tables = hmm_of_chain(start)
    next(em_steps(start, target))  # loading code is not part of either time
    pomegranate.load()
    theirs, seconds = _timed(
        lambda: next(islice(pomegranate.baum_welch_steps(tables, rows), steps - 1, None))
    )
    (_, nll), our_seconds = _timed(lambda: next(islice(em_steps(start, Target(rows)), steps, None)))
    return _beside(
        chain_outcome(Fit(chain_of_hmm(theirs), np.nan, BUDGET), table), seconds, nll, our_seconds
    )


def network_by_both(table: Table, _parents: Sequence[bytes], _rng: np.random.Generator) -> Outcome:
    """The graph is tnexp's for both: pomegranate's exact search does not finish on these tables."""
    rows = table.rows
    graph, status = best_graph(rows)
    pomegranate.load()
    theirs, seconds = _timed(lambda: pomegranate.fit_network(rows, graph))
    ours, our_seconds = _timed(lambda: Network.fit(rows, graph))
    return _beside(
        network_outcome(theirs, table, status),
        seconds,
        rows.nll(ours.log_prob(rows.codes)),
        our_seconds,
    )
