import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import tnexp
from tnexp.contraction.threads import one_core
from tnexp.data.registry import original
from tnexp.fitting import policy
from tnexp.fitting.selection import Fold, Study
from tnexp.fitting.smoothed import Recipe
from tnexp.fitting.spec import Spec
from tnexp.fitting.teams import Teams
from tnexp.models.bayesnet import BayesNet
from tnexp.models.families import FAMILIES
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import Topology
from tnexp.structure.dependence import chow_liu

from support import TABLE_NAMES, entropy, joint, make_rows, markov_codes

CODES = markov_codes(300, 4)
FRAME = pd.DataFrame(np.array(["lo", "mid", "NA"])[CODES], columns=list("abcd"))


def fit(table=FRAME, **options):
    return tnexp.DensityModel(**{"effort": 0.02} | options).fit(table)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("name", TABLE_NAMES)
def test_every_model_learns_with_gaps_and_saves(name, plain):
    model = fit(
        FRAME.mask(np.random.default_rng(0).random(FRAME.shape) < 0.1),
        model=name,
        rank=3,
        plain=plain,
    )
    assert (model.model_, model.rank_) == (name, 3)
    assert -model.score(FRAME) < entropy(CODES) + 0.2
    assert plain or joint(model.fitted_.density).min() > 0
    model.save("model.bin")
    for again in (tnexp.load("model.bin"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(again.score_samples(FRAME), model.score_samples(FRAME))


@pytest.mark.parametrize("name", ["hmm", "mps_pos", "bm_complex", "lps_real"])
@pytest.mark.parametrize("plain", [False, True])
def test_minibatches_learn_too(name, plain, monkeypatch):
    monkeypatch.setattr(policy, "MANY_ROWS", 100)
    codes = markov_codes(3000, 9, stay=0.6)
    truth = entropy(codes[:, 0]) + 8 * (entropy(codes[:, :2]) - entropy(codes[:, 0]))
    assert -fit(codes, model=name, rank=3, plain=plain).score(codes) < truth + 0.25


@pytest.mark.parametrize("options", [{}, {"plain": True}, {"model": "bm_real"}])
@pytest.mark.parametrize(
    "rows", [[["x"]], [["x"], ["y"]] * 5, [["x", "y"]] * 3, [["x", None], [None, "y"], ["z", "y"]]]
)
def test_tiny_tables(rows, options):
    model = fit(pd.DataFrame(rows), **options)
    assert np.isfinite(model.score_samples(pd.DataFrame(rows))).all()
    assert model.marginal(0)["probability"].sum() == pytest.approx(1)


def test_validation_is_claimed_only_where_rows_were_set_aside():
    few, enough = ("\n".join(fit(FRAME[:count]).fitted_.report()) for count in (4, 300))
    assert "validation" not in few
    assert "not validated" in few
    assert "validation NLL" in enough


@pytest.mark.parametrize(
    ("shares", "status"),
    [
        ([0.5, 0.6, 0.7, 0.6, 0.8], "stopped by validation"),
        ([0.5, 0.7, 0.6], "stopped by validation"),
        ([0.5, 0.6, 0.7], "converged"),
        (np.linspace(0.5, 0.9, 9), "step budget"),
        (np.linspace(0.5, 0.9, 10), "step budget"),
    ],
)
def test_the_status_says_what_ended_the_training(monkeypatch, shares, status):
    """Stage k gives the validation row a probability of `shares[k]`."""
    cores = (np.reshape([share, 1 - share], (1, 2, 1, 1)) for share in shares)
    monkeypatch.setattr(
        Recipe, "checkpoints", lambda *_: (TensorNetwork.of(FAMILIES["hmm"], [c]) for c in cores)
    )
    fold = Fold(Teams(make_rows([[0], [1]]), np.random.default_rng(0)), make_rows([[0]], [2]))
    assert Study([fold], 0).run(Recipe(Spec("hmm", 1), Topology.path([0]))).status == status


def test_the_default_beats_a_tree_on_unseen_rows_and_reorders_the_chain():
    frame = pd.read_csv(original("spect")).sample(frac=1, random_state=0)
    train, test = frame[:150], frame[150:]
    model, rows = fit(train, effort=0.3), make_rows(train.to_numpy())
    tree = max(
        BayesNet.fit(rows, chow_liu(rows), c).log_prob(test.to_numpy()).mean() for c in (0.1, 1)
    )
    assert model.score(test) > tree
    assert model.columns_ != list(frame) == list(model.sample(1))


def test_the_result_ignores_row_order_tallying_and_the_number_of_cores():
    expected = fit().score_samples(FRAME)
    tallied = FRAME.value_counts().reset_index()
    with one_core():
        alone = fit()
    weighted = tnexp.DensityModel(effort=0.02).fit(FRAME, sample_weight=np.full(300, 7))
    for model in (alone, fit(FRAME[::-1]), fit(tallied, counts="count"), weighted):
        np.testing.assert_array_equal(model.score_samples(FRAME), expected)


def test_it_works_with_clone_and_grid_search():
    model = tnexp.DensityModel(model="bm_real", effort=0.02, missing=["?"])
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        model.sample(1)
    assert GridSearchCV(model, {"rank": [1, 3]}, cv=2).fit(FRAME).best_params_ == {"rank": 3}


def test_labels_come_back_in_their_own_types():
    frame = pd.DataFrame(
        {"n": CODES[:, 0], "b": CODES[:, 0] > 0, "f": CODES[:, 0] / 2, "t": FRAME["a"]}
    )
    fit(frame, rank=3).save("m.npz")
    model = tnexp.load("m.npz")
    assert [dtype.kind for dtype in model.sample(5).dtypes] == ["i", "b", "f", "O"]
    assert model.marginal(["n"], given={"f": 1.0}).set_index("n")["probability"].idxmax() == 2
    holes = frame.astype({"b": "boolean", "t": "category"}).set_axis(range(7, 307))
    holes = holes.mask(np.arange(300)[:, None] % 4 == np.arange(4))
    filled = model.impute(holes)
    assert holes.isna().sum().sum() == 300
    pd.testing.assert_series_equal(filled.dtypes, holes.dtypes)
    pd.testing.assert_frame_equal(
        filled[["n", "f", "b"]].astype(float),
        frame.set_axis(holes.index)[["n", "f", "b"]].astype(float),
    )


def test_a_masked_cell_is_a_gap():
    model, masked = fit(CODES, rank=3), np.ma.masked_equal([[2, 0, 2, 2]], 0)
    assert model.score_samples(masked) == model.score_samples(np.array([[2, np.nan, 2, 2]]))


def test_arrays_go_by_position():
    model, holes = fit(CODES, rank=3), np.array([[2, np.nan, 2, 2]])
    np.testing.assert_array_equal(model.impute(holes), [[2, 2, 2, 2]])
    with pytest.raises(ValueError, match="has 3 features, but DensityModel is expecting 4"):
        model.score_samples(CODES[:, :3])


def test_declared_categories_are_known_labels():
    frame = FRAME.astype(pd.CategoricalDtype(["lo", "mid", "NA", "rare"]))
    assert np.isfinite(fit(frame).score_samples(FRAME.assign(a="rare"))).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "born"}, "choose from"),
        ({"model": "mps_real"}, "dense tensor"),
        ({"rank": 0}, "1 or more"),
        ({"rank": 2.5}, "whole"),
    ],
)
def test_bad_settings_are_value_errors(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)


@pytest.mark.parametrize(
    ("name", "plain"), [("bm_real", True), ("lps_complex", True), ("bm_complex", False)]
)
def test_a_long_chain_is_swept(name, plain):
    codes = markov_codes(150, 110, labels=2)
    model = fit(codes, model=name, rank=2, plain=plain, effort=0.3 if plain else 0.02)
    assert model.fitted_.training["method"] == "sweeps"
    assert -model.score(codes) < 110 * 0.36  # the truth is 0.33 a column


def test_scoring_in_pieces_keeps_order_row_names_and_weights(monkeypatch):
    monkeypatch.setattr("tnexp.models.network._PIECE", 1)
    model, long = fit(FRAME.assign(w=2), weight="w"), pd.concat([FRAME] * 30, ignore_index=True)
    logs = model.score_samples(FRAME)
    np.testing.assert_allclose(model.score_samples(long), np.tile(logs, 30))
    assert model.score(FRAME[:2].assign(W=[1, 3])) == pytest.approx((logs[0] + 3 * logs[1]) / 4)
    long.loc[8500, "c"] = "novel"
    with pytest.raises(ValueError, match="'c', row 8500"):
        model.score(long)
