"""Trees, string-bond states and circuits: gradients, exact forms, and the estimators."""

from dataclasses import replace

import numpy as np
import pytest
from qiskit import qasm2
from qiskit_aer import AerSimulator
from scipy.linalg import expm
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import tnexp
from tnexp import (
    CircuitClassifier,
    StringBondClassifier,
    TopClassifier,
    TreeClassifier,
    TreeFeatures,
)
from tnexp.contraction.threads import one_core
from tnexp.errors import InputError
from tnexp.supervised import halves, strings
from tnexp.supervised.chain import class_scores
from tnexp.supervised.circuit import PAIRS, Circuits
from tnexp.supervised.coarse import Coarse, Top
from tnexp.supervised.descent import Variation
from tnexp.supervised.features import pairings
from tnexp.supervised.tree import Tree
from tnexp.supervised.validation import Linear

import support

RNG = np.random.default_rng
U = RNG(0).uniform(0.05, 0.95, (7, 15))
TRAIN, TEST, TAUGHT, WANTED = train_test_split(*load_digits(return_X_y=True), random_state=0)
NETWORKS = {
    "linear": Linear([np.zeros((15, 3)), np.zeros(3)]),
    "halves": halves.Halves(halves.blank(5, 3, 4, 3)),
    "top": Top([np.zeros((9, 3, 8))]),
    "tree": Tree.start((3, 5), 4, 3, 0.0, RNG(0)),
    "dropout": Tree.start((3, 5), 16, 3, 0.2, RNG(0)),
    **{
        front: strings.Strings.start((3, 5), front, 3, 3, 2, 3, 0.2, RNG(0))
        for front in strings.FRONTS
    },
    "circuit": Circuits.start((3, 5), 2, RNG(0)),
    "noisy circuits": replace(Circuits.start((3, 5), 3, RNG(0)), damping=0.1, dephasing=0.05),
}


def jittered(name):
    rng, network = RNG(1), NETWORKS[name]
    return network.with_params([each + rng.normal(0, 0.05, each.shape) for each in network.params])


@pytest.mark.parametrize("name", NETWORKS)
def test_gradients_match_finite_differences(name):
    network, rng = jittered(name), RNG(2)
    scores, backward = network.forward(U, RNG(3))
    for k, slope in enumerate(backward((errors := rng.normal(size=scores.shape)).copy())):
        step, found = 1e-6 * rng.normal(size=slope.shape), []
        for sign in 1, -1:
            params = [
                each + sign * step if j == k else each for j, each in enumerate(network.params)
            ]
            found.append((network.with_params(params).forward(U, RNG(3))[0] * errors).sum())
        assert (slope * step).sum() == pytest.approx((found[0] - found[1]) / 2, rel=1e-4, abs=1e-12)


def test_halves_are_the_chain_that_they_stand_for():
    weights, bias = RNG(0).normal(size=(15, 3)), np.arange(3.0)
    linear = halves.Halves.of_linear(weights, bias, 4)
    np.testing.assert_allclose(linear.scores(U.astype("f4")), U @ weights + bias, atol=1e-5)
    woken = halves.Halves(halves.woken(linear.params, RNG(0)))
    np.testing.assert_allclose(
        class_scores(woken.cores(), U), woken.scores(U.astype("f4")), atol=1e-4
    )


def test_a_tree_is_linear_in_each_feature_up_to_a_positive_factor():
    rows = np.tile(U[0], (3, 1))
    rows[:, 6] = 0.1, 0.5, 0.9
    factors = np.linalg.solve(
        np.linalg.qr((s := jittered("tree").scores(rows, float))[::2].T)[1],
        np.linalg.qr(s[::2].T)[0].T @ s[1],
    )
    assert (factors > 0).all()
    np.testing.assert_allclose(factors @ s[::2], s[1], atol=1e-9)


def test_trimming_keeps_the_scores_and_cuts_what_the_rows_do_not_use():
    tree = jittered("dropout")
    cut = tree.trimmed(U[:3], 1e-9)
    np.testing.assert_allclose(cut.scores(U[:3], float), tree.scores(U[:3], float), atol=1e-7)
    assert max(map(max, cut.bonds)) == 3 < max(map(max, tree.bonds))


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (7, 3), (28, 28)])
def test_pairings_take_each_site_once(shape):
    count = np.prod(shape)
    for pairs in pairings(shape):
        assert sorted(pairs[pairs >= 0]) == list(range(count))
        count = pairs.shape[1]
    assert count == 1


def test_snakes_step_from_neighbour_to_neighbour():
    orders = strings._snakes((3, 4), 4)
    assert len({tuple(order) for order in orders}) == 4
    for order in orders:
        assert (np.abs(np.diff(np.divmod(order, 4))).sum(axis=0) == 1).all()


def test_coarse_graining_without_a_cut_keeps_all_overlaps():
    u = U[:, :6].astype("f4")
    coarse = Coarse.fit(u, (2, 3), None, 64, 0.0, None, 0.0, RNG(0))
    sites = coarse.scores(u).reshape(len(u), 2, -1)
    found = np.einsum("nka,mka->nmk", sites, sites).prod(axis=2) / sites.shape[2] ** 2
    products = (1 + coarse.gain**2 * u[:, None] * u).prod(axis=2)
    np.testing.assert_allclose(
        found, products / np.sqrt(np.outer(*[products.diagonal()] * 2)), atol=1e-4
    )


def test_the_prior_keeps_a_faint_feature_that_tells_the_classes_apart():
    x = RNG(0).random((400, 1)).repeat(8, axis=1)
    x[:, 3] += 0.2 * (y := RNG(1).random(400) < 0.5)
    x[:, 2] += 0.05 * RNG(2).random(400)
    plain, guided = (TreeFeatures(3, prior=prior).fit(x, y).transform(x) for prior in (0, 0.9))
    errors = [
        np.linalg.lstsq(np.column_stack([z, y * 0 + 1]), y, rcond=0.003)[0] for z in (plain, guided)
    ]
    errors = [
        np.mean((np.column_stack([z, y * 0 + 1]) @ w - y) ** 2)
        for z, w in zip((plain, guided), errors, strict=True)
    ]
    assert errors[1] < errors[0] / 2


def test_a_noisy_gate_matches_its_kraus_operators():
    angles, damping, dephasing, x = RNG(0).normal(size=16), 0.2, 0.1, np.array([0.3, 0.8])
    qubits = []
    for turn in np.pi / 2 * x:
        rho = np.outer(*[[np.cos(turn), np.sin(turn)]] * 2)
        kraus = np.diag([1, (1 - damping) ** 0.5]), np.diag([damping**0.5], 1)
        rho = sum(k @ rho @ k.T for k in kraus)
        qubits.append((1 - dephasing) * rho + dephasing * np.diag(rho.diagonal()))
    gate = expm(1j * np.tensordot(angles, PAIRS, 1))
    wanted = (gate @ np.kron(*qubits) @ gate.conj().T).diagonal().real.reshape(2, 2).sum(axis=1)
    network = Circuits([angles[None, None]], (1, 2), damping, dephasing)
    np.testing.assert_allclose(network.probabilities(network.scores(x[None]))[0], wanted, atol=1e-6)


def test_an_exported_circuit_gives_the_same_probabilities_on_aer():
    model = CircuitClassifier(epochs=20).fit(x := RNG(0).random((200, 11)), x[:, 0] > x[:, 7])
    for row, wanted in zip(x[:3], model.predict_proba(x[:3]), strict=True):
        circuit = qasm2.loads(
            model.to_qasm(row), custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS
        )
        assert circuit.num_qubits == 5
        circuit.remove_final_measurements()
        circuit.save_probabilities([0])
        found = AerSimulator(method="density_matrix").run(circuit).result().data()["probabilities"]
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_spsa_never_asks_for_a_gradient(monkeypatch):
    measured = Circuits.measured
    monkeypatch.setattr(Circuits, "measured", lambda self, u: (measured(self, u)[0], None))
    x = RNG(0).random((400, 4))
    model = CircuitClassifier("spsa", shots=1000).fit(x[:300], (y := x[:, 0] > x[:, 3])[:300])
    assert model.score(x[300:], y[300:]) > 0.9
    assert model.with_noise(0.5, 0.5).score(x[300:], y[300:]) < model.score(x[300:], y[300:])


def test_images_are_moved_and_mirrored_whole():
    image = np.zeros((5, 5), "f4")
    image[2, 1] = 1
    moved = (
        Variation(0, 1, True, (5, 5), 0.25)(np.tile(image.ravel() - 0.25, (400, 1)), RNG(0)) + 0.25
    )
    assert (moved.sum(axis=1) == 1).all()
    assert set(moved.argmax(axis=1)) == set(range(5, 20))


@parametrize_with_checks(
    [
        TreeFeatures(), TreeFeatures(prior=0.5), TopClassifier(epochs=30),
        TreeClassifier(8, epochs=30), StringBondClassifier(4, epochs=30),
        CircuitClassifier(epochs=60),
    ]
)  # fmt: skip
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "steps",
    [
        [tnexp.MPSClassifier()], [TreeClassifier()], [StringBondClassifier()],
        [StringBondClassifier(front="plaquettes")], [StringBondClassifier(front="convolution")],
        [TreeFeatures(), TopClassifier()], [TreeFeatures(layers=3), TopClassifier(8)],
    ],
    ids=str,
)  # fmt: skip
def test_digits_despite_an_outlier_and_from_a_file(steps):
    dirty = TRAIN.copy()
    dirty[0, 20] = 1e6
    model = make_pipeline(*steps).fit(dirty, TAUGHT)
    assert model.score(TEST, WANTED) >= 0.97
    for k, step in enumerate(steps):
        step.save(f"{k}.npz")
        assert "features: " in support.tnexp("info", f"{k}.npz").stdout
    again = make_pipeline(*(tnexp.load(f"{k}.npz") for k in range(len(steps))))
    assert again[-1].get_params() == model[-1].get_params()
    np.testing.assert_array_equal(again.predict_proba(TEST), model.predict_proba(TEST))


def test_a_circuit_tells_two_digits_apart_and_is_stored():
    seen, new = np.isin(TAUGHT, [3, 8]), np.isin(WANTED, [3, 8])
    CircuitClassifier(damping=0.01).fit(TRAIN[seen], TAUGHT[seen]).save("m.npz")
    assert tnexp.load("m.npz").score(TEST[new], WANTED[new]) >= 0.95


@pytest.mark.parametrize(
    "model", [TreeClassifier(epochs=12), StringBondClassifier(14, epochs=6)], ids=str
)
def test_a_fit_does_not_depend_on_the_cores(model):
    together = clone(model).fit(TRAIN, TAUGHT).decision_function(TEST)
    with one_core():
        np.testing.assert_array_equal(model.fit(TRAIN, TAUGHT).decision_function(TEST), together)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TreeClassifier(image_shape=(5, 5)), "make 64 features"),
        (TreeClassifier(epochs=0), "epochs must be"),
        (StringBondClassifier(10**5), "GB of memory"),
        (StringBondClassifier(front="conv"), "unknown front"),
        (StringBondClassifier(front="plaquettes", image_shape=(1, 64)), "needs an image"),
        (TreeFeatures(10**4), "GB of memory"),
        (TopClassifier(5), "not 5 vectors"),
        (CircuitClassifier(shots=100), "shots need"),
        (CircuitClassifier(damping=1.5), "below 1"),
    ],
    ids=str,
)
def test_bad_settings_are_refused(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(TRAIN, TAUGHT)
