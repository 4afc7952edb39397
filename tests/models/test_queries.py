import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import chisquare, ortho_group

from tnexp.contraction.terms import log_values
from tnexp.contraction.threads import one_core
from tnexp.errors import InputError
from tnexp.models import queries
from tnexp.models.circuits import chain_of_circuit
from tnexp.models.families import FAMILIES
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.sampling import completed, sample

from support import NAMES, given, joint, make_network, masks, random_codes, random_tree, topologies

SIZES = (2, 3, 1, 4, 2)
NOTHING, SOME = np.full(5, -1), np.array([-1, 2, -1, -1, 0])
RNG = np.random.default_rng


@pytest.fixture(params=[*range(5), "mixture"])
def model(request, name):
    """A network of each topology, and a mixture of two of them and one of another family."""
    networks = [make_network(name, SIZES, 3, k, topology=t) for k, t in enumerate(topologies(5))]
    if request.param == "mixture":
        return Mixture([*networks[1:4:2], make_network("hmm", SIZES, 2)], [0.5, 0.3, 0.2])
    return Mixture.of(networks[request.param])


def conditional(tensor, row, columns):
    kept = given(tensor, row)
    return np.einsum(kept, range(kept.ndim), columns) / kept.sum()


@pytest.mark.parametrize("name", NAMES)
def test_marginals(model):
    for row in NOTHING, SOME:
        for columns in [0], [3, 0], [4, 1, 2], [0, 1, 2, 3, 4]:
            found = queries.marginal(model.given(masks(row, SIZES))[0], columns)
            np.testing.assert_allclose(
                found, conditional(joint(model), row, columns), atol=1e-12, rtol=0
            )


@pytest.mark.parametrize("name", NAMES)
def test_evidence_may_allow_several_labels(model):
    evidence, expected = masks(NOTHING, SIZES), joint(model)
    evidence[3][1:3], expected[:, :, :, 1:3] = False, 0
    np.testing.assert_allclose(
        joint(model.given(evidence)[0]), expected / expected.sum(), atol=1e-14
    )


@pytest.mark.parametrize("name", NAMES)
def test_the_messages_and_the_kernel_give_every_row_its_probability(model):
    codes, tensor = random_codes(SIZES, 30, gaps=0.4), joint(model)
    expected = [given(tensor, row).sum() for row in codes]
    logs = [log_values(m.upward(codes).below[-1], m.family.squared) for m in model.members]
    np.testing.assert_allclose(np.exp(model.log_factors) @ np.exp(logs), expected, rtol=1e-9)
    np.testing.assert_allclose(np.exp(model.log_prob(codes)), expected, rtol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_the_posterior_of_every_missing_cell(model):
    codes, tensor = random_codes(SIZES, 30, gaps=0.4), joint(model)
    seen = np.zeros(codes.shape, bool)
    for rows, column, table in queries.posteriors(model, codes):
        seen[rows, column] = True
        for row, found in zip(rows, table, strict=True):
            expected = conditional(tensor, codes[row], [column])
            np.testing.assert_allclose(found, expected, atol=1e-12, rtol=0)
    np.testing.assert_array_equal(seen, codes < 0)


@pytest.mark.parametrize("name", NAMES)
def test_the_posterior_of_a_known_cell_leaves_that_cell_out(model):
    for member in model.members:
        member.cores[member.topology.sites[3]][:, 3] = 0  # even where the cell is impossible
    codes, tensor = random_codes(SIZES, 30, gaps=0.2), joint(model)
    seen = np.zeros_like(wanted := RNG(0).random(codes.shape) < [0.5, 0, 1, 1, 0.5])
    for rows, column, table in queries.posteriors(model, codes, wanted):
        seen[rows, column] = True
        for rest, found in zip(codes[rows], table, strict=True):
            rest[column] = -1
            expected = 0 if rest[3] == 3 else conditional(tensor, rest, [column])
            np.testing.assert_allclose(found, expected, atol=1e-12, rtol=0)
    np.testing.assert_array_equal(seen, wanted)


@pytest.mark.parametrize("name", NAMES)
def test_the_gaps_of_a_row_are_drawn_together(model):
    rows = np.array([SOME, [-1, -1, 0, 1, -1], [1, 0, 0, 3, 1]])
    filled = completed(model, np.tile(rows, (10_000, 1)), RNG(0))
    for k, row in enumerate(rows):
        counts = np.bincount(np.ravel_multi_index(filled[k::3].T, SIZES), minlength=48)
        expected = 10_000 * conditional(joint(model), row, range(5)).ravel()
        assert not counts[expected == 0].any()
        assert (np.abs(counts - expected) < 4.5 * np.sqrt(expected) + 2).all()


@pytest.mark.parametrize("name", NAMES)
def test_pair_probabilities(model):
    expected = conditional(joint(model), NOTHING, [1, 3])
    np.testing.assert_allclose(queries.pair_probabilities(model)[2:5, 6:10], expected, atol=1e-12)


@pytest.mark.parametrize("row", [NOTHING, SOME])
@pytest.mark.parametrize("name", NAMES)
def test_sample_frequencies_match_enumeration(model, row):
    for member in model.members:
        member.cores[member.topology.sites[0]][:, 0] *= 0.4  # skewed,
        member.cores[member.topology.sites[3]][:, 3] = 0  # and with an impossible label
    codes = sample(model.given(masks(row, SIZES))[0], 100_000, RNG(0))
    counts = np.bincount(np.ravel_multi_index(codes.T, SIZES), minlength=48)
    expected = conditional(joint(model), row, range(5)).ravel()
    assert not counts[expected == 0].any()
    assert chisquare(counts[expected > 0], 100_000 * expected[expected > 0]).pvalue > 1e-4
    assert abs(np.corrcoef(codes[1:, 3], codes[:-1, 3])[0, 1]) < 0.02


@pytest.mark.parametrize("topology", [None, random_tree(1500)], ids=["chain", "tree"])
@pytest.mark.parametrize("name", NAMES)
def test_many_columns_neither_overflow_nor_depend_on_the_cores(name, topology):
    model = Mixture.of(make_network(name, [2] * 1500, 2, topology=topology))
    codes = sample(model, 3, RNG(0))
    with one_core():
        np.testing.assert_array_equal(codes, sample(model, 3, RNG(0)))
    codes[0, 700] = -1
    (table,) = (t[0] for _, column, t in queries.posteriors(model, codes) if column == 700)
    expected = queries.marginal(model.given(masks(codes[0], model.sizes))[0], [700])
    np.testing.assert_allclose(table, expected, atol=1e-9)


def is_impossible(model, row):
    """The one answer on which scores, conditions and posteriors agree."""
    answers = {model.log_prob(np.array([row]))[0] == -np.inf}
    answers |= {
        not t.any() for rows, _, t in queries.posteriors(model, np.array([row])) if len(rows)
    }
    try:
        answers.add(not len(sample(model.given(masks(row, model.sizes))[0], 1, RNG(0))))
    except InputError as error:
        answers.add("probability 0" in str(error))
    (answer,) = answers
    return answer


@pytest.mark.parametrize("name", NAMES)
def test_a_label_that_no_member_allows_is_impossible(model):
    for member in model.members:
        member.cores[member.topology.sites[1]][:, 2] = 0
    assert is_impossible(model, SOME)
    assert not is_impossible(model, [0, 1, -1, -1, -1])


@pytest.mark.parametrize("angle", [0.1, 0.7, 1.0])
def test_what_cancels_exactly_is_impossible_though_rounding_leaves_a_trace(angle):
    cos, sin = np.cos(angle), np.sin(angle)
    first = np.array([[cos, sin], [3 * cos, 3 * sin]]).reshape(1, 2, 1, 2)
    last = np.array([[sin / 7, 1], [-cos / 7, 1]]).reshape(2, 2, 1, 1)
    model = Mixture.of(
        TensorNetwork.of(
            FAMILIES["bm_real"], [first, np.eye(2)[:, None, None] * np.ones((3, 1, 1)), last]
        )
    )
    assert all(is_impossible(model, row) for row in ([-1, -1, 0], [1, -1, 0], [0, 2, 0]))
    assert not is_impossible(model, [0, -1, 1])


@pytest.mark.parametrize("seed", range(5))
def test_all_answers_agree_on_the_rounding_errors_of_a_circuit(seed):
    turn = ortho_group.rvs(4, random_state=RNG(seed))
    model = Mixture.of(
        chain_of_circuit([(0, turn), (2, turn), (1, turn), (1, turn.T), (0, turn.T)], 4)
    )
    for row in [1, -1, -1, -1], [-1, 1, 0, -1], [0, 1, 0, 0]:
        assert is_impossible(model, row) or model.log_prob(np.array([row]))[0] < -60
    assert not is_impossible(model, [0, 0, -1, 1])


def nearly_copying(name, leak, sites, turned):
    """Each column repeats the first, or with amplitude `leak` does not, in any basis."""
    family = FAMILIES[name]
    step = np.einsum("ab,ax->axb", np.eye(2), [[1, leak], [2 * leak, 1]])[:, :, None]
    step = step * np.array([0.6, 0.8] if family.purified else [1])[:, None]
    turn = ortho_group.rvs(2, random_state=RNG(0)) if turned else np.eye(2)
    step = np.einsum("ac,cxmd,bd->axmb", turn, step, turn) * (1j if family.complex else 1)
    first = np.repeat(turn.T[None, :, None], step.shape[2], axis=2)
    return Mixture.of(
        TensorNetwork.of(family, [first, *[step] * (sites - 2), step @ turn.sum(1)[:, None]])
    )


@pytest.mark.parametrize(
    ("leak", "run", "turned"),
    [(1e-6, 1, True), (1e-10, 1, True), (0.1, 10, True), (1e-100, 1, False)],
)
@pytest.mark.parametrize("name", ["bm_real", "bm_complex", "lps_real", "lps_complex"])
def test_a_row_with_gaps_is_the_sum_of_its_completions_however_small(name, leak, run, turned):
    model = nearly_copying(name, leak, run + 3, turned)
    rows = np.array([[0, a, *[1] * run, b] for a, b in [(-1, -1), (0, 0), (0, 1), (1, 0), (1, 1)]])
    logs = model.log_prob(rows)
    assert logs[0] == pytest.approx(logsumexp(logs[1:]), abs=1e-4)
    total = (1 + leak**2) ** (run + 2) + (1 + 4 * leak**2) ** (run + 2)
    assert logs[1] == pytest.approx(2 * run * np.log(leak) - np.log(total), abs=1e-4)
    assert not is_impossible(model, rows[0])


def test_a_marginal_too_large_to_list_is_refused():
    with pytest.raises(InputError, match=r"combinations needs about .* fewer columns"):
        queries.marginal(Mixture.of(make_network("hmm", [4] * 30, 2)), range(30))
