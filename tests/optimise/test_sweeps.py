from collections import deque

import numpy as np
import pytest

from tnexp.data.benchmarks import bars_and_stripes
from tnexp.fitting.policy import Method, method_for
from tnexp.fitting.settings import Sweeping
from tnexp.fitting.spec import Spec
from tnexp.fitting.swept import fit_by_sweeps
from tnexp.models.gauge import right_canonical, truncated_svd
from tnexp.models.network import TensorNetwork
from tnexp.optimise import sweeps
from tnexp.optimise.born_pairs import BornPairs
from tnexp.optimise.objectives import NLL
from tnexp.supervised.chain import class_scores, vectors
from tnexp.supervised.halves import Halves
from tnexp.supervised.squared_error import SquaredError, trimmed

from support import entropy, joint, make_network, make_rows, markov_codes

RNG = np.random.default_rng


def test_truncation_reports_what_it_cut():
    matrix = np.diag([3.0, 2, 1, 0])
    assert [len(truncated_svd(matrix, 9, cutoff).values) for cutoff in (0, 0.1, 0.4, 1)] == [
        3,
        2,
        1,
        1,
    ]
    assert truncated_svd(matrix, 1, 0).error == pytest.approx(5 / 14)


@pytest.mark.parametrize("name", ["bm_real", "bm_complex"])
def test_merging_and_splitting_changes_no_probability(name):
    chain, rows = make_network(name, (3, 3, 3, 3), 3), make_rows(markov_codes(20, 4))
    for cores, error, _ in sweeps.sweep(
        right_canonical(chain.cores), BornPairs(rows, range(4), 0, RNG(0)), 99, [0] * 3
    ):
        np.testing.assert_allclose(
            joint(TensorNetwork.of(chain.family, cores)), joint(chain), atol=1e-13
        )
        assert error == 0


def test_moving_the_class_axis_changes_no_score():
    u, weights = RNG(0).normal(size=(50, 5)).astype("f4"), RNG(1).normal(size=(5, 3))
    start = Halves.of_linear(weights, np.arange(3.0), 4).cores()
    for done in sweeps.sweep(
        start, SquaredError(lambda site: vectors(u[:, site]), np.zeros((50, 3)), 0), 99, [0] * 3
    ):
        np.testing.assert_allclose(
            class_scores(done.cores, u), u @ weights + np.arange(3), atol=1e-5
        )


@pytest.mark.parametrize("name", ["bm_real", "bm_complex"])
def test_bars_and_stripes(name):
    target = NLL(make_rows(bars_and_stripes(4).reshape(30, 16)))
    fit = fit_by_sweeps(Spec(name, 32), target, Sweeping(20, 10, cutoff=1e-6), RNG(0))
    assert target.loss(fit.network) == pytest.approx(np.log(30), abs=1e-3)
    if name == "bm_real":  # with phases, larger bonds can hold the same distribution
        assert fit.network.bonds == [1, 2, 4, 8, 15, 16, 16, 16, 15, 16, 16, 16, 15, 8, 4, 2, 1]


@pytest.mark.parametrize("name", ["bm_real", "bm_complex"])
@pytest.mark.parametrize(
    "codes", [[[0], [2], [2]], [[0, 1, 2]], [[0, 0, 3], [1, 0, 1], [2, 0, 2], [2, 0, 2]]]
)
def test_any_alphabet_and_tiny_tables(name, codes):
    fit = fit_by_sweeps(Spec(name, 5), NLL(make_rows(codes)), Sweeping(noise=0.3), RNG(0))
    assert fit.loss == pytest.approx(entropy(codes), abs=1e-4)


@pytest.mark.parametrize("name", ["bm_real", "bm_complex"])
def test_the_steps_on_one_pair_reach_its_optimum(name):
    chain, codes = make_network(name, (3, 3), 3), markov_codes(200, 2)
    loss = BornPairs(rows := make_rows(codes).distinct(), range(2), 40, RNG(0))
    done = next(sweeps.sweep(right_canonical(chain.cores), loss, 3, [0]))
    assert NLL(rows).loss(chain.with_cores(done.cores)) == pytest.approx(entropy(codes), abs=1e-5)


def test_recomputed_environments_give_the_same_bits(monkeypatch):
    chain, rows = make_network("bm_real", [3] * 30, 3), make_rows(markov_codes(40, 30))

    def swept():
        passes = sweeps.sweep(
            right_canonical(chain.cores), BornPairs(rows, range(30), 2, RNG(0)), 3, [0] * 3
        )
        return TensorNetwork.of(chain.family, deque(passes, 1)[0].cores).params

    kept = swept()
    monkeypatch.setattr(sweeps, "_KEPT", 0)
    np.testing.assert_array_equal(swept(), kept)


@pytest.mark.parametrize("onwards", [True, False])
def test_a_rough_split_is_exact_for_a_pair_of_the_bonds_rank(onwards):
    left, right, ahead = RNG(0).normal(size=(3, 3, 8, 2)).view(complex)[..., 0]
    pair = left.T @ right
    first, second, cut = sweeps._split_near(pair, onwards, ahead)
    np.testing.assert_allclose(first[:, 0] @ second[:, 0], pair, atol=1e-12)
    behind = first[:, 0].T if onwards else second[:, 0]
    np.testing.assert_allclose(behind @ behind.conj().T, np.eye(3), atol=1e-12)
    assert cut == pytest.approx(0, abs=1e-12)


def test_a_failed_svd_keeps_the_last_good_model(monkeypatch):
    calls, codes = iter(range(99)), markov_codes(100, 6)

    def failing(*args):
        if next(calls) == 12:
            raise np.linalg.LinAlgError("SVD did not converge")
        return truncated_svd(*args)

    monkeypatch.setattr(sweeps, "truncated_svd", failing)
    target = NLL(make_rows(codes))
    fit = fit_by_sweeps(Spec("bm_real", 3), target, Sweeping(), RNG(0))
    assert fit.status == "stopped at bond 3: SVD did not converge"
    assert fit.loss == target.loss(fit.network) < sum(map(entropy, codes.T)) - 1


@pytest.mark.parametrize(
    ("name", "shape", "gap", "method"),
    [
        ("bm_real", (50, 20), 0, Method.FULL_BATCH),
        ("bm_real", (50, 200), 0, Method.SWEEPS),
        ("bm_real", (50, 200), -1, Method.FULL_BATCH),
        ("hmm", (50, 200), 0, Method.FULL_BATCH),
        ("bm_real", (5000, 200), 0, Method.MINIBATCHES),
    ],
)
def test_the_method_follows_from_the_size(name, shape, gap, method):
    codes = markov_codes(*shape)
    codes[0, 0] = gap
    assert method_for(Spec(name, 4).family, make_rows(codes)) is method


def test_trimming_cuts_only_what_is_unused():
    u, rng = RNG(0).normal(size=(300, 8)).astype("f4"), RNG(1)
    bonds = [1, 2, 3, 3, 3, 3, 3, 2, 1]  # each is needed in full, with the class axis where it is
    cores = [rng.normal(size=(bonds[k], 2, 5 if k == 4 else 1, bonds[k + 1])) for k in range(8)]
    padded = [
        np.pad(c, [(0, 2 * (k > 0)), (0, 0), (0, 0), (0, 2 * (k < 7))]) for k, c in enumerate(cores)
    ]
    result = trimmed(padded, u, 1e-12, rng)
    assert [len(core) for core in result] == bonds[:-1]
    np.testing.assert_allclose(
        class_scores(result, u), class_scores(cores, u), rtol=1e-4, atol=1e-4
    )


def test_the_slower_svd_steps_in_when_the_fast_one_fails(monkeypatch):
    def fussy(matrix, lapack_driver="gesdd", **options):
        if lapack_driver == "gesdd":
            raise np.linalg.LinAlgError
        return np.linalg.svd(matrix, **options)

    monkeypatch.setattr("tnexp.models.gauge.svd", fussy)
    assert truncated_svd(np.diag([1.0, 2]), 2, 0).values.tolist() == [2, 1]
