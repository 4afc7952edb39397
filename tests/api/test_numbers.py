"""What a model does with numbers, and with weights."""

import numpy as np
import pandas as pd
import pytest

import tnexp
from tnexp.data.cells import RawTable
from tnexp.data.table import make_table
from tnexp.fitting import neighbours
from tnexp.models.families import FAMILIES
from tnexp.models.network import TensorNetwork

import support

RNG = np.random.default_rng
AGES = pd.DataFrame({"age": RNG(0).integers(18, 80, 400)})
AGES["group"] = np.where(AGES["age"] > 50, "old", "young")


def fit(table=AGES, **options):
    return tnexp.DensityModel(**{"effort": 0.1} | options).fit(table)


def test_an_imputed_number_is_the_conditional_mean_at_the_columns_precision():
    model = fit()
    filled = model.impute(pd.DataFrame({"age": np.nan, "group": ["old", "young"]}))["age"]
    for age, group in zip(filled, ["old", "young"], strict=True):
        drawn = model.sample(20_000, {"group": group}, random_state=0)["age"]
        assert age == round(age) == pytest.approx(drawn.mean(), abs=0.8)
        assert age == pytest.approx(AGES.loc[AGES["group"] == group, "age"].mean(), abs=2)


def test_a_sample_of_a_skewed_column_could_pass_for_it():
    change = np.round(RNG(0).normal(0, 100, 2000) * (RNG(1).random(2000) < 0.1), 2)
    model = fit(frame := pd.DataFrame({"change": change, "way": np.sign(change).astype(str)}))
    assert model.marginal("way", {"change": -150}).set_index("way")["probability"]["-1.0"] > 0.95
    drawn = model.sample(20_000, random_state=0)["change"]
    assert (drawn == 0).mean() == pytest.approx((change == 0).mean(), abs=0.01)
    assert drawn.std() == pytest.approx(frame["change"].std(), rel=0.1)
    assert drawn.between(change.min(), change.max()).all()
    assert (drawn.round(2) == drawn).all()
    assert model.sample(3, {"change": -150.125})["change"].tolist() == [-150.125] * 3
    low, _, high = (name := model.marginal("change")["change"][2]).split()
    assert model.sample(50, {"change": name})["change"].between(float(low), float(high)).all()


@pytest.mark.parametrize(
    "options", [{}, {"model": "bm_complex", "rank": 3}, {"plain": True, "rank": 2}]
)
def test_a_number_outside_the_range_is_as_rare_as_one_more_row(options):
    fit(**options).save("m.npz")
    pd.DataFrame({"age": [999, -5, 60], "group": None}).to_csv("t.csv", index=False)
    assert (
        "age: 2 value(s) lie outside"
        in support.tnexp("score", "m.npz", "t.csv", "--rows", "r.csv").stderr
    )
    np.testing.assert_allclose(
        np.exp(pd.read_csv("r.csv")["log_probability"][:2]), 1 / 400, rtol=0.5
    )


def test_a_label_beside_the_bins_comes_back_too():
    frame = AGES.astype({"age": object})
    frame.loc[frame["age"] < 50, ["age", "group"]] = "withheld", "shy"
    filled = fit(frame).impute(pd.DataFrame({"age": None, "group": ["shy", "old"]}))["age"]
    assert filled[0] == "withheld"
    assert 60 < filled[1] < 70


def test_smoothing_keeps_the_marginal_and_a_spike_and_follows_each_states_spread():
    numbers = np.append(RNG(0).normal(size=900), [0] * 300)
    rows = make_table(RawTable.of(pd.DataFrame({"a": numbers}))).rows
    shares, places = rows.counts([0]) / 1200, np.arange(rows.sizes[0])
    zero, sharp, wide = shares.argmax(), places == 5, (places > 20) & (places % 2 == 0)
    before = np.array([sharp, wide, places == zero, ~(sharp | wide | (places == zero))]) * shares
    star = TensorNetwork.of(FAMILIES["hmm"], [before[:, :, None, None]])
    blur = neighbours.blurring(star, neighbours.ways(rows), 1.0, 1200)
    after = blur(star.params.copy()).reshape(before.shape)
    np.testing.assert_allclose(after.sum(axis=0), shares)
    np.testing.assert_allclose(after[:, zero], before[:, zero])
    assert not after[1, :zero].any()
    assert not after[0, 7:].any()
    assert after[1, 25] > after[1, 24] / 2


@pytest.mark.parametrize("name", ["hmm", "bm_complex"])
def test_smoothing_across_neighbours_helps_on_few_rows(name, monkeypatch):
    points = RNG(0).normal(size=(2200, 1)) + 0.6 * RNG(1).normal(size=(2200, 3))
    train, test = points[:200], points[200:]
    smooth = fit(train, model=name, rank=4, bins=30, effort=1).score(test)
    monkeypatch.setattr("tnexp.fitting.neighbours.ways", lambda *_: {})
    assert smooth > fit(train, model=name, rank=4, bins=30, effort=1).score(test) + 0.1


@pytest.mark.parametrize("scale", [1, 0.001, 2.0**1000])
def test_only_the_ratios_of_weights_matter(scale):
    codes, weights = support.markov_codes(60, 4), RNG(0).integers(1, 3000, 60)
    frame = pd.DataFrame(codes).assign(w=weights * scale)
    expected = tnexp.DensityModel(effort=0.1).fit(codes, sample_weight=weights + 1e-9)
    model = fit(frame, weight="w")
    np.testing.assert_allclose(model.score_samples(codes), expected.score_samples(codes), rtol=1e-5)
    assert any("--counts" in note for note in model.notes_) == (scale >= 1)


def test_chosen_columns_do_not_swap_in_an_array_after_loading():
    frame = pd.DataFrame(support.markov_codes(100, 3, stay=0.2) ** [1, 2, 3], columns=list("abc"))
    (model := fit(frame, columns=["b", "a"])).save("m.npz")
    np.testing.assert_array_equal(
        tnexp.load("m.npz").score_samples(frame.to_numpy()), model.score_samples(frame)
    )


def test_a_random_state_object_works_everywhere():
    state = np.random.RandomState
    samples = [fit(random_state=state(0)).sample(5, random_state=state(1)) for _ in range(2)]
    pd.testing.assert_frame_equal(*samples)
    assert (
        tnexp.MPSClassifier(2, random_state=state(0))
        .fit(AGES[["age"]], AGES["group"])
        .score(AGES[["age"]], AGES["group"])
        > 0.9
    )
