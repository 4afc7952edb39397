"""What only a branching network has: factored cores, its gauges, and very many branches."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from tnexp.contraction.blocks import Contraction
from tnexp.data.rows import Rows
from tnexp.fitting.spec import Spec
from tnexp.models import queries, sampling
from tnexp.models.families import FAMILIES
from tnexp.models.gauge import balanced
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import Topology
from tnexp.optimise.objectives import NLL

from support import (
    TABLE_NAMES,
    given,
    joint,
    make_network,
    opened,
    random_codes,
    random_tree,
    save,
    topologies,
)

SIZES = (2, 3, 5, 4, 2)
RNG = np.random.default_rng


def factored(topology, seed=0):
    """A random HMM whose inner columns all have a hidden core."""
    topology = topology.factored(sorted(set(topology.parents) - {-1}))
    blank = Spec("hmm", 3).blank(SIZES, topology, trimmed=False)
    return blank.with_params(RNG(seed).random(len(blank.params)))


@pytest.mark.parametrize("topology", topologies(5))
def test_a_factored_network_gives_the_answers_of_its_full_cores(topology):
    network, codes = factored(topology), random_codes(SIZES, 30, gaps=0.3)
    assert network.topology.visible == topology == network.unfactored().topology
    assert network.n_params == network.unfactored().n_params == len(network.params)
    tensor, mixture = joint(network.unfactored()), Mixture.of(network, network)
    expected = [given(tensor, row).sum() for row in codes]
    np.testing.assert_allclose(np.exp(network.log_prob(codes)), expected)
    for rows, column, table in queries.posteriors(mixture, codes):
        others = tuple(k for k in range(5) if k != column)
        exact = np.reshape([given(tensor, codes[n]).sum(axis=others) for n in rows], table.shape)
        np.testing.assert_allclose(table, exact / exact.sum(axis=1, keepdims=True))
    drawn = sampling.sample(mixture, 100_000, RNG(0))
    counts = Rows(drawn, np.ones(len(drawn)), SIZES).counts(range(5))
    assert (np.abs(counts - 1e5 * tensor) < 5 * np.sqrt(1e5 * tensor) + 2).all()
    save(mixture)
    np.testing.assert_array_equal(opened().members[1].params, network.params)
    assert (np.load("m.npz")["member_0_shapes"][:, 1] == 0).sum() == len(network.topology.owners)


@pytest.mark.parametrize("topology", topologies(5))
def test_the_gradient_of_a_factored_network_matches_finite_differences(topology):
    network, codes = factored(topology), random_codes(SIZES, 30, gaps=0.3)
    objective = NLL(Rows(codes, np.ones(30), SIZES))
    losses = [
        [objective.loss(network.with_params(network.params + h)) for h in (step, -step)]
        for step in 1e-6 * np.eye(len(network.params))
    ]
    np.testing.assert_allclose(objective(network)[1], -np.diff(losses)[:, 0] / 2e-6, atol=1e-7)


@pytest.mark.parametrize("topology", topologies(5))
@pytest.mark.parametrize("name", TABLE_NAMES)
def test_normal_forms_keep_the_distribution(name, topology):
    network = make_network(name, SIZES, 3, topology=topology)
    if network.family.nonnegative:
        normal = network.stochastic()
        assert all(np.allclose(core.sum(axis=(1, 2, 3)), 1) for core in normal.cores[1:])
    else:
        cores, diagonals = balanced(network.cores, topology.above)
        normal = network.with_cores(cores)
        # The last site's diagonal is the weight of the rest, with that site held at each state.
        for state, weight in enumerate(diagonals[-1]):
            held = np.zeros_like(cores[-1])
            held[state, 0, 0, 0] = 1
            assert np.exp(normal.with_cores([*cores[:-1], held]).log_norm) == pytest.approx(weight)
    np.testing.assert_allclose(joint(normal), joint(network))
    assert normal.log_norm == pytest.approx(0, abs=1e-12)


def test_bonds_are_trimmed_only_where_that_loses_nothing():
    fork = Topology((-1, 0, 0, 2))
    assert Spec("bm_real", 99).bonds([2, 3, 2, 2], fork) == [1, 6, 1, 2, 1]
    assert Spec("hmm", 99).bonds([2, 3, 2, 2], fork) == [1, 6, 1, 4, 1]
    assert Spec("hmm", 99).bonds([2, 3, 7], Topology.star(3)) == [6, 1, 1, 1]
    assert Spec("hmm", 5).bonds([2] * 5000, Topology.star(5000))[0] == 5


@pytest.mark.parametrize("name", TABLE_NAMES)
def test_a_long_run_of_products_matches_enumeration_and_finite_differences(name):
    """Sixteen branches, with cores so unequal that entries need scales of their own."""
    network = make_network(name, [2] * 16, 2, purification=1, topology=Topology.star(16))
    tilts = [np.array([1e-12, 1])[:: 1 if k < 8 else -1, None, None, None] for k in range(16)]
    tilted = network.with_cores([core * t for core, t in zip(network.cores, tilts, strict=True)])
    codes, tensor = random_codes([2] * 16, 8, gaps=0.1), joint(network)
    objective = NLL(Rows(codes, np.ones(8), (2,) * 16))
    loss, gradient = objective(tilted)
    assert loss == pytest.approx(-np.mean([np.log(given(tensor, row).sum()) for row in codes]))
    losses = [
        [objective.loss(tilted.with_params(tilted.params * (1 + h))) for h in (step, -step)]
        for step in 1e-6 * np.eye(len(gradient))
    ]
    np.testing.assert_allclose(gradient * tilted.params, -np.diff(losses)[:, 0] / 2e-6, atol=1e-6)


@pytest.mark.parametrize("name", ["hmm", "bm_real", "lps_complex"])
def test_a_class_of_a_wide_star_may_fall_far_behind_and_catch_up(name):
    """Each class favours one label 9 to 1, and the rows change their mind on the way."""
    family, chances = FAMILIES[name], np.array([[0.9, 0.1], [0.1, 0.9]])
    core = (np.sqrt(chances) if family.squared else chances)[:, :, None, None]
    star = TensorNetwork.of(family, [core] * 5000, Topology.star(5000))
    codes = (np.arange(5000) >= np.array([[1000], [2500], [2501], [4000]])).astype(np.int16)
    logs = np.log(chances)[:, codes].sum(axis=2).T
    power = 1 + family.squared
    expected = power * logsumexp(logs / power, axis=1) - np.log(2)
    np.testing.assert_allclose(star.log_prob(codes), expected, rtol=1e-11)
    gradient = np.zeros(len(star.params))
    values = Contraction(star.layout, codes)(star.params, np.ones(4), gradient)
    np.testing.assert_allclose(values - star.log_norm, expected, rtol=1e-11)
    assert gradient @ star.params == pytest.approx(4 * 5000 * power)
    codes[:, 7] = -1  # a 0 in every row, without which the third is a tie
    (table,) = (t for _, k, t in queries.posteriors(Mixture.of(star), codes) if k == 7)
    np.testing.assert_allclose(table[[0, 3], 0], [0.1, 0.9])
    if not family.squared:
        classes = softmax(logs - np.log(chances[:, 0]), axis=1)
        np.testing.assert_allclose(queries.class_posteriors(star, codes), classes, atol=1e-9)
        np.testing.assert_allclose(table, classes @ chances)


@pytest.mark.parametrize("name", TABLE_NAMES)
@pytest.mark.parametrize("topology", [Topology.star(5000), random_tree(5000)], ids=["star", "tree"])
def test_five_thousand_columns_at_any_scale(name, topology):
    network = make_network(name, [2] * 5000, 2, topology=topology)
    codes = sampling.sample(Mixture.of(network), 3, RNG(0))
    logs = network.log_prob(codes)
    assert np.isfinite(logs).all()
    for factor in (10, 0.1):
        scaled = network.with_params(factor * network.params)
        np.testing.assert_allclose(scaled.log_prob(codes), logs, rtol=1e-9)
