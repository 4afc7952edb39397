from itertools import islice, product

import numpy as np
import pytest

from tnexp.errors import InputError
from tnexp.fitting import moves, tensors
from tnexp.fitting.policy import require_room
from tnexp.fitting.search import search
from tnexp.fitting.settings import Budget
from tnexp.fitting.spec import Spec, ancestry
from tnexp.fitting.tensors import compress, folded, unfolded
from tnexp.models.families import FAMILIES, TENSOR_FAMILIES
from tnexp.models.network import TensorNetwork
from tnexp.optimise.em import em
from tnexp.optimise.lbfgs import lbfgs
from tnexp.optimise.objectives import KL, NLL
from tnexp.optimise.protocols import settle

from support import NAMES, TABLE_NAMES, entropy, joint, make_network, make_rows, markov_codes

BUDGET = Budget(starts=2, kicks=2, screen=60, polish=400, tolerance=1e-7)


def climb(name, rank, target, budget=BUDGET):
    fits, rng = {}, np.random.default_rng(0)
    find, families = (compress, TENSOR_FAMILIES) if isinstance(target, KL) else (search, FAMILIES)
    models = ancestry([Spec.of(name, rank, 2)], None, families)
    for model, parents in models.items():
        fits[model] = find(model, target, [fits[p].network for p in parents], budget, rng)
        assert fits[model].loss == pytest.approx(target.loss(fits[model].network), abs=1e-10)
        assert all(fits[model].loss <= fits[parent].loss + 1e-13 for parent in parents)
    return fits[model]


@pytest.mark.parametrize("name", TABLE_NAMES)
def test_rank_one_is_independent_columns(name):
    codes = markov_codes(60, 5)
    expected = sum(entropy(column) for column in codes.T)
    assert climb(name, 1, NLL(make_rows(codes))).loss == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("name", TABLE_NAMES)
@pytest.mark.parametrize(
    ("codes", "rank"),
    [
        pytest.param([[0], [1], [1], [2]], 2, id="one column"),
        pytest.param([[0, 1], [1, 0], [1, 1], [1, 1]], 6, id="two columns, spare rank"),
        pytest.param([[0, 1, 2]], 2, id="one row"),
        pytest.param([[0, 0, 0], [1, 0, 1], [2, 0, 2], [2, 0, 2]], 3, id="constant and twins"),
        pytest.param([[1, 0, 1, 1]] * 3, 8, id="identical rows"),
    ],
)
def test_small_tables_reach_their_entropy(name, codes, rank):
    assert climb(name, rank, NLL(make_rows(codes))).loss == pytest.approx(entropy(codes), abs=1e-5)


def test_a_pursuit_makes_tensors_exact_where_starts_do_not():
    def exact(seed, pursuits):
        target = KL(np.random.default_rng(seed).random((2,) * 8))
        budget = Budget(1, 0, 0, 1000, 2000, 1e-3, near=1, pursuits=pursuits)
        fit = compress(Spec("lps_real", 6, 2), target, [], budget, np.random.default_rng(0))
        return np.abs(joint(fit.network) - target.tensor).max() < 1e-7

    assert sum(exact(seed, 0) for seed in range(6)) <= 2
    assert sum(exact(seed, 40) for seed in range(6)) >= 5


def test_em_on_an_hmm_is_baum_welch():
    """One step against counts from enumerating every path of hidden states."""
    rng, codes = np.random.default_rng(0), markov_codes(20, 3, labels=2)
    moving = [rng.dirichlet(np.ones(2), 1), rng.dirichlet(np.ones(2), 2), np.eye(2)]
    emitting = [rng.dirichlet(np.ones(2), 2) for _ in range(3)]

    def chain_of(moving, emitting):
        cores = [
            np.einsum("ab,bx->axb", t, e)[:, :, None] for t, e in zip(moving, emitting, strict=True)
        ]
        return TensorNetwork.of(
            FAMILIES["hmm"], [*cores[:-1], cores[-1].sum(axis=3, keepdims=True)]
        )

    moved, emitted = [np.zeros_like(t) for t in moving], [np.zeros_like(e) for e in emitting]
    for row in codes:
        paths = [(0, *path) for path in product(range(2), repeat=3)]
        odds = [
            np.prod([moving[k][p[k], p[k + 1]] * emitting[k][p[k + 1], row[k]] for k in range(3)])
            for p in paths
        ]
        for (path, odd), k in product(zip(paths, odds, strict=True), range(3)):
            moved[k][path[k], path[k + 1]] += odd / sum(odds)
            emitted[k][path[k + 1], row[k]] += odd / sum(odds)
    expected = chain_of(*([t / t.sum(1, keepdims=True) for t in ts] for ts in (moved, emitted)))
    start = chain_of(moving, emitting)
    fit = next(islice(em(start, NLL(make_rows(codes)), momentum=False), 1, None))
    np.testing.assert_allclose(fit.network.params, expected.params, atol=1e-12)


def test_a_searched_hmm_is_still_an_hmm():
    chain = climb("hmm", 4, NLL(make_rows(markov_codes(200, 6)))).network
    for core in chain.cores[:-1]:
        for state in range(core.shape[3]):
            assert np.linalg.matrix_rank(core[:, :, 0, state], tol=1e-12) <= 1


def test_accelerated_em_never_goes_up_and_beats_plain_em():
    target, chain = NLL(make_rows(markov_codes(300, 8))), make_network("mps_pos", [3] * 8, 4)
    fast, plain = ([fit.loss for fit in islice(em(chain, target, m), 15)] for m in (True, False))
    assert (np.diff(fast) <= 1e-12).all()
    assert fast[-1] < plain[-1]


@pytest.mark.parametrize(("name", "optimise"), [("mps_pos", em), ("lps_complex", lbfgs)])
def test_optimisers_say_why_they_stopped_and_leave_their_input_alone(name, optimise):
    target, chain = NLL(make_rows(markov_codes(80, 4))), make_network(name, [3] * 4, 2)
    before = [core.copy() for core in chain.cores]
    assert settle(optimise, chain, target, 3, 1e-6).status == "step budget"
    assert settle(optimise, chain, target, 5000, 1e-6).status == "converged"
    assert all(map(np.array_equal, before, chain.cores, strict=True))


def test_a_fit_is_dropped_only_if_its_rival_is_out_of_reach():
    target, chain = NLL(make_rows(markov_codes(200, 6))), make_network("mps_pos", [3] * 6, 4)
    whole = settle(em, chain, target, 60, 0)
    assert settle(em, chain, target, 60, 0, rival=whole.loss + 0.01).loss == whole.loss
    assert settle(em, chain, target, 60, 0, rival=whole.loss - 1).loss > whole.loss


@pytest.mark.parametrize("name", TABLE_NAMES)
def test_five_restarts_start_from_five_points(name):
    target, rng = NLL(make_rows(markov_codes(40, 3))), np.random.default_rng(0)
    starts = [moves.random_start(Spec(name, 2).blank([3] * 3), target, rng) for _ in range(5)]
    assert len({target.loss(start) for start in starts}) == 5


@pytest.mark.parametrize("name", [name for name in NAMES if name != "hmm"])
def test_a_tensor_of_low_rank_is_recovered_and_then_embedded(name):
    cores = make_network("mps_pos", (4, 5), 2).cores
    tensor = joint(
        TensorNetwork.of(FAMILIES["bm_real" if FAMILIES[name].squared else "mps_pos"], cores)
    )
    fit = climb(name, 3, KL(tensor), Budget(starts=8, screen=500, polish=3000))
    assert fit.loss < 1e-13
    assert fit.status.startswith("exact, embedded")


def test_unfolding_a_matrix_factorisation_keeps_every_entry():
    pair = make_network("mps_pos", (6, 12), 3)
    chain = unfolded(pair.family, pair.cores, (2, 3, 4, 3), 2)
    np.testing.assert_allclose(joint(chain).reshape(6, 12), joint(pair))
    np.testing.assert_allclose(joint(folded(chain, 2)), joint(pair))


@pytest.mark.parametrize(("rank", "factorised"), [(7, False), (8, True), (15, True), (16, False)])
def test_a_tensor_is_factorised_where_the_rank_limits_one_bond(monkeypatch, rank, factorised):
    real, calls = tensors.nmf, []
    monkeypatch.setattr(tensors, "nmf", lambda *args: calls.append(args) or real(*args))
    kl, rng = KL(np.random.default_rng(0).random((2,) * 8)), np.random.default_rng(0)
    compress(Spec("mps_pos", rank), kl, [], Budget(1, 0, 0, 2, 2), rng)
    assert bool(calls) == factorised


def test_parents_follow_the_ladder():
    assert Spec("lps_complex", 8, 2).parents([2, 4, 16], FAMILIES) == [
        Spec("lps_complex", 4, 2),
        Spec("bm_complex", 8),
        Spec("lps_real", 8, 2),
    ]


def test_a_rank_that_needs_hundreds_of_gigabytes_is_refused():
    with pytest.raises(InputError, match=r"needs about [\d,.]+ GB.*lower rank"):
        require_room([Spec("bm_real", 20_000)], make_rows(markov_codes(10, 40)))


@pytest.mark.parametrize("shape", [(5,), (1, 3), (4, 2), (2, 3, 4, 2)])
@pytest.mark.parametrize("name", [name for name in NAMES if name != "hmm"])
def test_every_tensor_is_exact_at_full_rank(name, shape):
    tensor = np.random.default_rng(0).random(shape)
    fit = compress(Spec.of(name, 6, 2), KL(tensor), [], BUDGET, np.random.default_rng(0))
    np.testing.assert_allclose(joint(fit.network), tensor / tensor.sum(), rtol=1e-12)
    assert fit.status == "exact, at full rank"
