import numpy as np
import pytest
from scipy.stats import chisquare

from tnexp.contraction.threads import one_core
from tnexp.errors import InputError
from tnexp.models import queries
from tnexp.models.chain import Chain, average
from tnexp.models.gauge import stochastic
from tnexp.models.sampling import sample

from support import NAMES, given, joint, make_chain, random_codes

SIZES = (2, 3, 1, 4, 2)
NOTHING, SOME = np.full(5, -1), np.array([-1, 2, -1, -1, 0])


def conditional(tensor, evidence, sites):
    kept = given(tensor, evidence)
    return np.einsum(kept, range(kept.ndim), sites) / kept.sum()


@pytest.mark.parametrize("evidence", [NOTHING, SOME])
@pytest.mark.parametrize("sites", [[0], [3, 0], [4, 1, 2], [0, 1, 2, 3, 4]])
@pytest.mark.parametrize("name", NAMES)
def test_marginals(name, sites, evidence):
    chain = make_chain(name, SIZES, 3)
    expected = conditional(joint(chain), evidence, sites)
    np.testing.assert_allclose(
        queries.marginal(chain, sites, evidence), expected, atol=1e-12, rtol=0
    )


@pytest.mark.parametrize("name", NAMES)
def test_the_posterior_of_every_missing_cell(name):
    chain, codes = make_chain(name, SIZES, 3), random_codes(SIZES, 30, gaps=0.4)
    seen = np.zeros(codes.shape, bool)
    for rows, site, table in queries.posteriors(chain, codes):
        seen[rows, site] = True
        for row, found in zip(rows, table, strict=True):
            expected = conditional(joint(chain), codes[row], [site])
            np.testing.assert_allclose(found, expected, atol=1e-12, rtol=0)
    np.testing.assert_array_equal(seen, codes < 0)


@pytest.mark.parametrize("name", NAMES)
def test_pair_probabilities(name):
    chain = make_chain(name, SIZES, 3)
    expected = conditional(joint(chain), NOTHING, [1, 3])
    np.testing.assert_allclose(queries.pair_probabilities(chain)[2:5, 6:10], expected, atol=1e-12)


@pytest.mark.parametrize("evidence", [[-1, -1, -1], [-1, 1, -1], [-1, -1, 0]])
@pytest.mark.parametrize("name", NAMES)
def test_sample_frequencies_match_enumeration(name, evidence):
    chain, evidence = make_chain(name, (3, 2, 4), 3), np.array(evidence)
    chain.cores[0][:, 0] *= 0.2  # skewed,
    chain.cores[2][:, 3] = 0  # and with an impossible label
    codes = sample(chain, 100_000, evidence, np.random.default_rng(0))
    counts = np.bincount(np.ravel_multi_index(codes.T, (3, 2, 4)), minlength=24)
    expected = conditional(joint(chain), evidence, [0, 1, 2]).ravel()
    assert not counts[expected == 0].any()
    assert chisquare(counts[expected > 0], 100_000 * expected[expected > 0]).pvalue > 1e-4
    assert abs(np.corrcoef(codes[1:, 0], codes[:-1, 0])[0, 1]) < 0.02


@pytest.mark.parametrize("name", NAMES)
def test_long_chains_neither_overflow_nor_depend_on_the_cores(name):
    chain, nothing = make_chain(name, [2] * 1500, 2), np.full(1500, -1)
    codes = sample(chain, 3, nothing, np.random.default_rng(0))
    with one_core():
        np.testing.assert_array_equal(codes, sample(chain, 3, nothing, np.random.default_rng(0)))
    codes[0, 700] = -1
    (table,) = (t[0] for _, site, t in queries.posteriors(chain, codes) if site == 700)
    np.testing.assert_allclose(table, queries.marginal(chain, [700], codes[0]), atol=1e-10)


@pytest.mark.parametrize("name", NAMES)
def test_an_impossible_condition_gets_a_message(name):
    chain = make_chain(name, SIZES, 3)
    chain.cores[1][:, 2] = 0
    with pytest.raises(InputError, match="probability 0"):
        queries.marginal(chain, [0], SOME)
    with pytest.raises(InputError, match="probability 0"):
        sample(chain, 1, SOME, np.random.default_rng(0))


def test_an_average_is_the_mean_of_its_members():
    chains = [make_chain("hmm", SIZES, 2, seed) for seed in range(3)]
    mixture = average([Chain(chain.family, stochastic(chain.cores)) for chain in chains])
    expected = np.mean([joint(chain) for chain in chains], axis=0)
    codes = random_codes(SIZES, 20, gaps=0.3)
    assert mixture.rank == 6
    np.testing.assert_allclose(joint(mixture), expected)
    np.testing.assert_allclose(
        np.exp(mixture.log_prob(codes)), [given(expected, r).sum() for r in codes]
    )


def test_a_marginal_too_large_to_list_is_refused():
    with pytest.raises(InputError, match=r"combinations needs about .* fewer columns"):
        queries.marginal(make_chain("hmm", [4] * 30, 2), range(30), np.full(30, -1))
