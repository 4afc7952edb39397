import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import tnexp
from tnexp.contraction.threads import one_core
from tnexp.supervised.features import FEATURE_MAPS, Features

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


def test_the_fit_does_not_depend_on_the_number_of_cores():
    wide = np.random.default_rng(0).random((200, 100))
    model = tnexp.MPSClassifier(epochs=2)
    together = model.fit(wide, Y[:200]).decision_function(wide)
    with one_core():
        np.testing.assert_array_equal(model.fit(wide, Y[:200]).decision_function(wide), together)


def test_an_outlier_changes_no_scaling_and_a_sparse_column_keeps_its_range():
    clean = np.column_stack([X, np.where(X[:, 0] > 190, X[:, 1] + 60, 0)])
    dirty = clean.copy()
    dirty[5, :2], dirty[7, 6] = [1e9, -1e4], 1e7
    for found in Features.of(clean), Features.of(dirty):
        np.testing.assert_allclose([found.low, found.span], [clean.min(0), np.ptp(clean, 0)])


def test_a_linear_problem_gets_the_log_loss_of_logistic_regression():
    x = np.random.default_rng(1).normal(size=(2300, 15))
    y = x[:, :4].sum(axis=1) + np.random.default_rng(2).logistic(size=len(x)) > 0
    losses = [
        log_loss(y[300:], model.fit(x[:300], y[:300]).predict_proba(x[300:]))
        for model in (tnexp.MPSClassifier(), LogisticRegression())
    ]
    assert losses[0] < 1.02 * losses[1]


def test_a_huge_rank_is_refused():
    with pytest.raises(ValueError, match="GB of memory"):
        tnexp.MPSClassifier(rank=100_000).fit(X, Y)
