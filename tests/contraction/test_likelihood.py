import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from tnexp.contraction.likelihood import Likelihood
from tnexp.contraction.threads import one_core, serial_blas
from tnexp.contraction.trees import build_trees
from tnexp.data.registry import load_dataset
from tnexp.data.rows import Rows
from tnexp.models.chain import Chain
from tnexp.training.target import Target

from support import NAMES, given, joint, make_chain, make_rows, random_codes

SIZES = (2, 3, 1, 4, 2)


@for_all(
    name=st.sampled_from(NAMES),
    sizes=st.lists(st.integers(1, 4), min_size=1, max_size=5),
    rank=st.integers(1, 5),
    purification=st.integers(1, 3),
    count=st.integers(1, 40),
    gaps=st.sampled_from([0.0, 0.3]),
)
def test_any_shape_matches_enumeration(name, sizes, rank, purification, count, gaps):
    chain = make_chain(name, sizes, rank, purification=purification)
    codes, tensor = random_codes(sizes, count, gaps=gaps), joint(chain)
    expected = [given(tensor, row).sum() for row in codes]
    np.testing.assert_allclose(np.exp(chain.log_prob(codes)), expected, rtol=1e-9)


@pytest.mark.parametrize("gaps", [0.0, 0.3])
@pytest.mark.parametrize("name", NAMES)
def test_loss_and_gradient_match_enumeration_and_finite_differences(name, gaps):
    chain, codes = make_chain(name, SIZES, 3), random_codes(SIZES, 30, gaps=gaps)
    weights = np.random.default_rng(1).random(30)
    loss, gradient = Target(Rows(codes, weights, SIZES)).objective(chain)(chain.params)

    def oracle(params):
        tensor = joint(chain.with_params(params))
        return -np.average([np.log(given(tensor, row).sum()) for row in codes], weights=weights)

    steps = 1e-6 * np.eye(len(chain.params))
    numeric = [(oracle(chain.params + h) - oracle(chain.params - h)) / 2e-6 for h in steps]
    assert loss == pytest.approx(oracle(chain.params), abs=1e-12)
    np.testing.assert_allclose(gradient, numeric, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("factor", [10, 0.1])
def test_two_thousand_columns_at_any_scale(name, factor):
    sizes = [2] * 2000
    chain, codes = make_chain(name, sizes, 2), random_codes(sizes, 5, gaps=0.001)
    scaled = Chain(chain.family, [factor * core for core in chain.cores])
    logs = chain.log_prob(codes)
    assert np.isfinite(logs).all()
    np.testing.assert_allclose(scaled.log_prob(codes), logs, rtol=1e-10)
    objective = Target(make_rows(codes, sizes)).objective(chain)
    np.testing.assert_allclose(
        factor * objective(scaled.params)[1], objective(chain.params)[1], rtol=1e-5, atol=1e-8
    )


@pytest.mark.parametrize("name", NAMES)
def test_an_impossible_label_spoils_only_its_own_rows(name):
    chain, codes = make_chain(name, SIZES, 3), random_codes(SIZES, 40)
    chain.cores[1][:, 2] = 0
    possible = codes[:, 1] != 2
    gradient, rest = np.zeros((2, len(chain.params)))
    logs = Likelihood(chain.layout, codes)(chain.params, np.ones(40), gradient)
    Likelihood(chain.layout, codes[possible])(chain.params, np.ones(possible.sum()), rest)
    assert (logs[~possible] == -np.inf).all()
    assert np.isfinite(logs[possible]).all()
    np.testing.assert_allclose(gradient, rest, equal_nan=False)


@pytest.mark.parametrize("name", ["mps_pos", "bm_complex", "lps_real"])
def test_many_blocks_give_the_same_bits_on_any_number_of_cores(name):
    chain, codes = make_chain(name, SIZES, 3), random_codes(SIZES, 20_000, gaps=0.1)
    rows = make_rows(codes, SIZES)
    with serial_blas():
        loss, gradient = Target(rows).objective(chain)(chain.params)
    with one_core():
        alone = Target(rows).objective(chain)(chain.params)
    assert loss == alone[0]
    np.testing.assert_array_equal(gradient, alone[1])
    merged = Target(rows.distinct()).objective(chain)(chain.params)
    np.testing.assert_allclose(gradient, merged[1], rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize(("dataset", "nodes"), [("biofam", 860), ("spect", 1165)])
def test_trees_share_prefixes_and_suffixes(dataset, nodes):
    rows = load_dataset(dataset).rows
    assert build_trees(rows.codes, np.array(rows.sizes)).bounds[:, -1].sum() == nodes


def test_kl_resolves_far_below_rounding():
    chain = make_chain("bm_real", (2,) * 6, 3)
    exact = joint(chain)
    nudge = 1e-9 * np.random.default_rng(0).normal(size=exact.shape)
    nudge -= (exact * nudge).sum()
    kl = Target.of_tensor(exact * (1 + nudge)).loss(chain)
    assert kl == pytest.approx((exact * nudge**2).sum() / 2, rel=1e-2, abs=0)


def test_kl_of_a_tensor_with_zeros():
    chain, tensor = make_chain("bm_complex", (2, 3), 2), np.array([[1.0, 0, 2], [0, 3, 4]])
    p, q = tensor[tensor > 0] / 10, joint(chain)[tensor > 0]
    assert Target.of_tensor(tensor).loss(chain) == pytest.approx((p * np.log(p / q)).sum())
