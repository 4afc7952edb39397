"""These need the optional engine. CI installs it, and so runs them."""

import importlib.util
import os
from itertools import islice

import numpy as np
import pandas as pd
import pytest

from tnexp.data.registry import load_dataset
from tnexp.data.rows import Rows
from tnexp.experiments.likelihood.pomegranate import baum_welch_steps
from tnexp.fitting.moves import random_start
from tnexp.fitting.spec import Spec
from tnexp.models.bayesnet import BayesNet
from tnexp.models.hmm import chain_of_hmm, hmm_of_chain
from tnexp.optimise.em import em
from tnexp.optimise.objectives import NLL
from tnexp.structure.graphs import best_graph

from support import tnexp

absent = not importlib.util.find_spec("pomegranate") and not os.environ.get("REQUIRE_POMEGRANATE")
pytestmark = pytest.mark.skipif(absent, reason="pomegranate is not installed")


def some_columns(name, first, count):
    rows, some = load_dataset(name).rows, slice(first, first + count)
    return Rows(rows.codes[:, some], rows.weights, rows.sizes[some])


def test_both_engines_agree_step_for_step():
    rows = some_columns("biofam", 0, 6).distinct()  # early ages lack labels
    target = NLL(rows)
    start = random_start(
        Spec("hmm", 3).blank(rows.sizes, trimmed=False), target, np.random.default_rng(0)
    )
    ours = islice(em(start, target, momentum=False), 1, 13)
    for (chain, nll, *_), hmm in zip(
        ours, baum_welch_steps(hmm_of_chain(start), rows), strict=False
    ):
        assert target.loss(chain_of_hmm(hmm)) == pytest.approx(nll, abs=1e-5)
        np.testing.assert_allclose(chain_of_hmm(hmm).params, chain.params, atol=1e-4)
    assert nll < target.loss(start) - 1


@pytest.mark.parametrize(
    ("name", "first"), [("spect", 0), ("spect", 9), ("votes", 2), ("tumor", 4)]
)
def test_the_exact_structure_search_matches_pomegranates(name, first):
    from pomegranate.bayesian_network import BayesianNetwork

    rows = some_columns(name, first, 7)
    theirs = BayesianNetwork(algorithm="exact", pseudocount=1e-6, max_parents=4).fit(
        rows.codes.astype(int)
    )
    networks = [BayesNet.fit(rows, graph) for graph in (theirs.structure, best_graph(rows)[0])]
    assert networks[0].n_params == networks[1].n_params
    assert networks[0].log_prob(rows.codes).sum() == pytest.approx(
        networks[1].log_prob(rows.codes).sum()
    )


def test_the_experiment_reports_both_engines():
    small = ["--set", "datasets=[flare]", "--set", "ranks=[1,2]", "--set", "protocol.hmm_steps=3"]
    tnexp("run", "baselines_pomegranate", "--jobs", 1, *small)
    frame = pd.read_parquet("results/baselines_pomegranate.parquet")
    np.testing.assert_allclose(frame["nll"], frame["tnexp_nll"], atol=1e-5)
    assert frame["nll"].iloc[-1] == pytest.approx(5.9655, abs=1e-4)
    assert "engines are at most" in tnexp("check").stdout
