import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

import tnexp
from tnexp.contraction.threads import one_core
from tnexp.supervised import adam
from tnexp.supervised.chain import FEATURE_MAPS, class_scores

import support

X = np.random.default_rng(0).uniform(-50, 200, (900, 6))
Y = np.where((X[:, 0] > 75) ^ (X[:, 4] > 75), "odd", "even")


@parametrize_with_checks(
    [tnexp.MPSClassifier(4, epochs=30), tnexp.MPSClassifier(4, solver="sweeps")]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("feature_map", FEATURE_MAPS)
@pytest.mark.parametrize("solver", ["adam", "sweeps"])
def test_it_learns_what_no_linear_model_can_and_saves(solver, feature_map):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = tnexp.MPSClassifier(6, feature_map, solver).fit(frame[:600], Y[:600])
    assert model.score(frame[600:], Y[600:]) > 0.85  # a linear model gets half
    model.save("m.npz")
    again = tnexp.load("m.npz")
    assert again.get_params() == model.get_params()
    np.testing.assert_array_equal(again.decision_function(frame), model.decision_function(frame))
    assert "classes: even | odd" in support.tnexp("info", "m.npz").stdout
    with pytest.raises(ValueError, match="feature names"):
        again.predict(frame.iloc[:, ::-1])


def test_the_start_is_exactly_the_linear_model():
    scaled, y = (X - X.min(axis=0)) / np.ptp(X, axis=0), X[:, :3].argmax(axis=1)
    expected = Ridge(1e-3 * len(X)).fit(scaled, np.eye(3)[y]).predict(scaled)
    model = tnexp.MPSClassifier(4, solver="sweeps", epochs=0).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)


def test_the_trigonometric_map_is_cos_and_sin_up_to_a_positive_factor():
    x = np.linspace(0, 1, 9)
    t, cos, sin = FEATURE_MAPS["trigonometric"](x), np.cos(np.pi * x / 2), np.sin(np.pi * x / 2)
    np.testing.assert_allclose([1 - t, t] * (cos + sin), [cos, sin], atol=1e-15)


def test_the_gradient_matches_finite_differences():
    rng, rank = np.random.default_rng(0), 3
    sides = tuple(rng.normal(0, 0.1, (sites, 2 * rank, rank)).astype("f4") for sites in (2, 3))
    top = rng.normal(size=(rank, 2, rank)).astype("f4")
    u = rng.normal(size=(8, 5)).astype("f4")
    labels = np.arange(8) % 2

    def loss(side):
        logs = log_softmax(class_scores(adam.Halves((sides[0], side), top).cores(), u), axis=1)
        return -((0.9 * np.eye(2)[labels] + 0.05) * logs).sum() / 8

    inputs = (u.T[:2].copy(), u.T[:1:-1].copy())
    tapes = [np.empty((n, 8, 2 * rank), "f4") for n in (2, 3)]
    _, pull, _ = adam._at_the_top(top, *map(adam._forward, sides, inputs, tapes), labels)
    moments = np.zeros((3, 2, 2 * rank * rank), "f4")
    adam._backward(sides[1], inputs[1], tapes[1], pull, moments, 0.0)
    nudges = 1e-5 * np.eye(sides[1].size).reshape(-1, *sides[1].shape)
    numeric = [(loss(sides[1] + h) - loss(sides[1] - h)) / 2e-5 for h in nudges]
    np.testing.assert_allclose(10 * moments[:, 0].ravel(), numeric, atol=1e-5)


def test_the_fit_does_not_depend_on_the_number_of_cores():
    wide = np.random.default_rng(0).random((200, 100))
    model = tnexp.MPSClassifier(epochs=2)
    together = model.fit(wide, Y[:200]).decision_function(wide)
    with one_core():
        np.testing.assert_array_equal(model.fit(wide, Y[:200]).decision_function(wide), together)


def test_a_huge_rank_is_refused():
    with pytest.raises(ValueError, match="GB of memory"):
        tnexp.MPSClassifier(rank=100_000).fit(X, Y)
