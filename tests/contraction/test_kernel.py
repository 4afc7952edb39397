import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from tnexp.contraction.blocks import Contraction
from tnexp.contraction.patterns import find_patterns
from tnexp.contraction.schedule import SLOT, schedule_of
from tnexp.contraction.threads import one_core, serial_blas
from tnexp.data.registry import load_dataset
from tnexp.data.rows import Rows
from tnexp.models.topology import Topology
from tnexp.optimise.objectives import KL, NLL

from support import (
    NAMES,
    given,
    joint,
    make_network,
    make_rows,
    random_codes,
    random_tree,
    topologies,
)

SIZES = (2, 3, 1, 4, 2)


@for_all(
    name=st.sampled_from(NAMES),
    sizes=st.lists(st.integers(1, 4), min_size=1, max_size=5),
    rank=st.integers(1, 5),
    purification=st.integers(1, 3),
    count=st.integers(1, 40),
    gaps=st.sampled_from([0.0, 0.3]),
    tree=st.none() | st.integers(0, 99),
)
def test_any_shape_matches_enumeration(name, sizes, rank, purification, count, gaps, tree):
    topology = None if tree is None else random_tree(len(sizes), tree)
    chain = make_network(name, sizes, rank, purification=purification, topology=topology)
    codes, tensor = random_codes(sizes, count, gaps=gaps), joint(chain)
    expected = [given(tensor, row).sum() for row in codes]
    logs = Contraction(chain.layout, codes)(chain.params) - chain.layout.normaliser(chain.params)
    np.testing.assert_allclose(np.exp(logs), expected, rtol=1e-9)


@pytest.mark.parametrize("gaps", [0.0, 0.3])
@pytest.mark.parametrize("topology", topologies(5))
@pytest.mark.parametrize("name", NAMES)
def test_loss_and_gradient_match_enumeration_and_finite_differences(name, topology, gaps):
    chain, codes = (
        make_network(name, SIZES, 3, topology=topology),
        random_codes(SIZES, 30, gaps=gaps),
    )
    weights = np.random.default_rng(1).random(30)
    loss, gradient = NLL(Rows(codes, weights, SIZES))(chain)

    def oracle(params):
        tensor = joint(chain.with_params(params))
        return -np.average([np.log(given(tensor, row).sum()) for row in codes], weights=weights)

    steps = 1e-6 * np.eye(len(chain.params))
    numeric = [(oracle(chain.params + h) - oracle(chain.params - h)) / 2e-6 for h in steps]
    assert loss == pytest.approx(oracle(chain.params), abs=1e-12)
    np.testing.assert_allclose(gradient, numeric, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("factor", [10, 0.1])
@pytest.mark.parametrize("topology", [None, random_tree(2000)], ids=["chain", "tree"])
def test_two_thousand_columns_at_any_scale(name, factor, topology):
    sizes = [2] * 2000
    chain, codes = (
        make_network(name, sizes, 2, topology=topology),
        random_codes(sizes, 5, gaps=0.001),
    )
    scaled = chain.with_params(factor * chain.params)
    logs = chain.log_prob(codes)
    assert np.isfinite(logs).all()
    np.testing.assert_allclose(scaled.log_prob(codes), logs, rtol=1e-10)
    objective = NLL(make_rows(codes, sizes))
    np.testing.assert_allclose(
        factor * objective(scaled)[1], objective(chain)[1], rtol=1e-5, atol=1e-8
    )


@pytest.mark.parametrize("name", NAMES)
def test_an_impossible_label_spoils_only_its_own_rows(name):
    chain, codes = make_network(name, SIZES, 3), random_codes(SIZES, 40)
    chain.cores[1][:, 2] = 0
    possible = codes[:, 1] != 2
    gradient, rest = np.zeros((2, len(chain.params)))
    logs = Contraction(chain.layout, codes)(chain.params, np.ones(40), gradient)
    Contraction(chain.layout, codes[possible])(chain.params, np.ones(possible.sum()), rest)
    assert (logs[~possible] == -np.inf).all()
    assert np.isfinite(logs[possible]).all()
    np.testing.assert_allclose(gradient, rest, equal_nan=False)


@pytest.mark.parametrize("name", ["mps_pos", "bm_complex", "lps_real"])
def test_many_blocks_give_the_same_bits_on_any_number_of_cores(name):
    chain, codes = make_network(name, SIZES, 3), random_codes(SIZES, 20_000, gaps=0.1)
    rows = make_rows(codes, SIZES)
    with serial_blas():
        loss, gradient = NLL(rows)(chain)
    with one_core():
        alone = NLL(rows)(chain)
    assert loss == alone[0]
    np.testing.assert_array_equal(gradient, alone[1])
    merged = NLL(rows.distinct())(chain)
    np.testing.assert_allclose(gradient, merged[1], rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("name", ["mps_pos", "bm_complex", "lps_real", "lps_complex"])
@pytest.mark.parametrize("topology", topologies(4)[::2])
def test_a_rank_of_many_vectors_has_the_right_slope(name, topology):
    chain = make_network(name, [3] * 4, 37, topology=topology)
    objective = NLL(make_rows(random_codes([3] * 4, 60, gaps=0.1)))
    step = 1e-6 * np.random.default_rng(0).normal(size=len(chain.params))
    ahead, behind = (objective.loss(chain.with_params(chain.params + h)) for h in (step, -step))
    assert objective(chain)[1] @ step == pytest.approx((ahead - behind) / 2, rel=1e-5)


@pytest.mark.parametrize("count", [30, 5000], ids=["one block", "several"])
@pytest.mark.parametrize("name", ["mps_pos", "bm_complex", "lps_real"])
def test_weights_may_follow_from_the_logs(name, count):
    chain = make_network(name, SIZES, 3)
    rows = Contraction(chain.layout, random_codes(SIZES, count))
    found, expected = np.zeros((2, len(chain.params)))
    rows.weighed(chain.params, np.cos, found)
    rows(chain.params, np.cos(rows(chain.params)), expected)
    assert expected.any()
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("dataset", "nodes"), [("biofam", 860), ("spect", 1165)])
def test_rows_share_prefixes_and_suffixes(dataset, nodes):
    rows = load_dataset(dataset).rows
    schedule = schedule_of(Topology.path(range(len(rows.sizes))).above)
    starts = 2
    assert (
        find_patterns(schedule, rows.codes.T, np.array(rows.sizes)).bounds[:, -1].sum()
        == nodes + starts
    )


@pytest.mark.parametrize(
    "parents",
    [
        [-1] * 4000,
        [(k - 1) // 2 for k in range(4000)],
        [k // 2 * 2 - 2 + (k < 2) for k in range(4000)],
    ],
    ids=["star", "binary", "comb"],
)
def test_few_messages_wait_at_a_time(parents):
    slots = schedule_of(Topology(tuple(parents)).above).steps[:, SLOT]
    assert slots.max() < 2 * (np.log2(len(parents)) + 4)


def test_kl_resolves_far_below_rounding():
    chain = make_network("bm_real", (2,) * 6, 3)
    exact = joint(chain)
    nudge = 1e-9 * np.random.default_rng(0).normal(size=exact.shape)
    nudge -= (exact * nudge).sum()
    kl = KL(exact * (1 + nudge)).loss(chain)
    assert kl == pytest.approx((exact * nudge**2).sum() / 2, rel=1e-2, abs=0)


def test_kl_of_a_tensor_with_zeros():
    chain, tensor = make_network("bm_complex", (2, 3), 2), np.array([[1.0, 0, 2], [0, 3, 4]])
    p, q = tensor[tensor > 0] / 10, joint(chain)[tensor > 0]
    assert KL(tensor).loss(chain) == pytest.approx((p * np.log(p / q)).sum())
