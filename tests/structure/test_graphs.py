from graphlib import CycleError, TopologicalSorter
from itertools import combinations, product

import numpy as np
import pytest

from tnexp.data.registry import load_dataset
from tnexp.models import bayesnet as network_module
from tnexp.models.bayesnet import BayesNet
from tnexp.structure.dependence import chow_liu, mutual_information, pair_counts
from tnexp.structure.graphs import best_graph, hill_climb

from support import entropy, given, make_rows, markov_codes, random_codes


def bic(rows, graph):
    network = BayesNet.fit(rows, graph)
    return network.log_prob(rows.codes).sum() - np.log(len(rows)) / 2 * network.n_params


def is_acyclic(graph):
    try:
        TopologicalSorter(dict(enumerate(graph))).prepare()
    except CycleError:
        return False
    return True


@pytest.mark.parametrize(
    ("name", "nll"),
    {
        "biofam": 5.8247,
        "lymphography": 13.3713,
        "spect": 10.4323,
        "votes": 9.8557,
        "tumor": 8.7187,
        "flare": 5.9655,
    }.items(),
)
def test_the_papers_networks(name, nll):
    rows = load_dataset(name).rows
    graph, how = best_graph(rows)
    assert how == "exact"
    assert rows.nll(BayesNet.fit(rows, graph).log_prob(rows.codes)) == pytest.approx(nll, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_exact_search_beats_every_graph(seed):
    codes = markov_codes(150, 4, labels=2, seed=seed, stay=0.4)
    codes[:120, 3] = codes[:120, 0] ^ codes[:120, 2]  # no single edge shows this
    rows = make_rows(codes)
    choices = [
        [c for k in range(4) for c in combinations(set(range(4)) - {child}, k)]
        for child in range(4)
    ]
    best = max(bic(rows, graph) for graph in product(*choices) if is_acyclic(graph))
    assert bic(rows, best_graph(rows)[0]) == pytest.approx(best)


@pytest.mark.parametrize("codes", [[[0], [1]], [[0, 1, 2]], [[0, 0, 0], [1, 0, 1]] * 9])
@pytest.mark.parametrize("find", [lambda rows: best_graph(rows)[0], hill_climb, chow_liu])
def test_degenerate_tables(codes, find):
    rows = make_rows(codes)
    logs = BayesNet.fit(rows, find(rows)).log_prob(rows.codes)
    assert rows.nll(logs) == pytest.approx(entropy(codes))


def test_35_columns_get_a_heuristic_that_says_so():
    rows = make_rows(markov_codes(500, 35))
    graph, how = best_graph(rows)
    assert "heuristic" in how
    assert is_acyclic(graph)
    chain = [(), *((k,) for k in range(34))]
    assert bic(rows, graph) == pytest.approx(bic(rows, chain), rel=0.01)
    assert chow_liu(rows) == chain


@pytest.mark.parametrize("cells", [1, 2**21])
def test_missing_cells_are_summed_out(monkeypatch, cells):
    monkeypatch.setattr(network_module, "_CELLS", cells)
    sizes = (2, 3, 2, 4, 2)
    graph = [(3,), (0,), (0, 3), (), (1, 2)]
    network = BayesNet.fit(make_rows(random_codes(sizes, 50, gaps=0.1), sizes), graph, 0.5)
    tensor = np.einsum("da,ab,adc,d,bce->abcde", *network.tables)
    codes = random_codes(sizes, 80, seed=1, gaps=0.5)
    np.testing.assert_allclose(
        np.exp(network.log_prob(codes)), [given(tensor, r).sum() for r in codes]
    )


def test_mutual_information_counts_available_cases():
    codes = markov_codes(200, 3)
    codes[:50, 1] = -1
    rows, known = make_rows(codes), codes[50:]
    expected = entropy(known[:, 0]) + entropy(known[:, 1]) - entropy(known[:, :2])
    assert mutual_information(pair_counts(rows), rows.sizes)[1, 0] == pytest.approx(expected)
    assert "available cases" in best_graph(rows)[1]
