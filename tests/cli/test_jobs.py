"""Predicting, multiple imputation, finding errors and conditions, as a user meets them."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import tnexp as library

from support import refusal, tnexp

RNG = np.random.default_rng


def people(rows, seed):
    rng = RNG(seed)
    age = rng.integers(18, 80, rows)
    return pd.DataFrame(
        {
            "ticket": [f"T{seed}-{k:04}" for k in range(rows)],
            "age": age,
            "pay": np.round(20 + 0.5 * age + rng.normal(0, 3, rows), 1),
            "rooms": np.clip(age // 20 + rng.integers(2, size=rows), 1, 4),
            "band": np.where((age > 50) ^ (rng.random(rows) < 0.05), ">50", "<=50"),
            "town": rng.choice(["a", "b", "c=d"], rows),
        }
    )


TRAIN, NEW = people(1500, 0), people(400, 1)


@pytest.fixture(scope="module")
def fitted():
    return library.DensityModel(effort=0.3).fit(TRAIN)


@pytest.fixture
def model(fitted, empty_folder):
    fitted.save("m.npz")
    NEW.to_csv("new.csv", index=False)
    return fitted


def printed(*args, **options):
    return pd.read_csv(io.StringIO(tnexp(*args).stdout), **options)


def test_a_label_is_predicted_from_the_rest_whatever_the_file_has_in_its_place(model):
    NEW.drop(columns="band").to_csv("less.csv", index=False)
    NEW.assign(band="who knows").to_csv("other.csv", index=False)
    found = printed("predict", "m.npz", "new.csv", "BAND")
    assert list(found) == ["row", "ticket", "band", "p_<=50", "p_>50"]
    assert found["row"].tolist() == list(range(2, 402))
    assert found["ticket"].equals(NEW["ticket"])
    assert (found["band"] == NEW["band"]).mean() > 0.9
    for name in "less.csv", "other.csv":
        pd.testing.assert_frame_equal(printed("predict", "m.npz", name, "band"), found)
    exact = model.score_samples(NEW.assign(band=">50")) - model.score_samples(NEW.assign(band=None))
    np.testing.assert_allclose(found["p_>50"], np.exp(exact), rtol=1e-9)
    np.testing.assert_allclose(model.predict_proba(NEW, "band")[">50"], found["p_>50"])
    array = NEW.drop(columns="band").to_numpy()
    assert model.predict(array[:, 1:], "band").tolist() == [*found["band"]]
    with pytest.raises(ValueError, match="use a DataFrame"):
        model.predict(array, "band")


@pytest.mark.parametrize("output", ["p.csv", "p.parquet", "p.xlsx"])
def test_a_number_is_predicted_with_a_central_interval(model, output):
    tnexp("predict", "m.npz", "new.csv", "pay", "-o", output)
    found = {"v": pd.read_csv, "t": pd.read_parquet, "x": pd.read_excel}[output[-1]](output)
    assert list(found) == ["row", "ticket", "pay", "low", "high"]
    assert 0.86 < NEW["pay"].between(found["low"], found["high"]).mean() < 0.97
    assert (found["pay"] - NEW["pay"]).std() < 3.4
    assert found["pay"].equals(model.impute(NEW.assign(pay=np.nan))["pay"])
    pd.testing.assert_frame_equal(model.predict_interval(NEW, "pay"), found[["low", "high"]])


def test_another_lacking_column_is_named_and_a_renamed_one_refused(model):
    NEW.drop(columns=["town", "band"]).to_csv("less.csv", index=False)
    assert "lacks it: 'town'" in tnexp("predict", "m.npz", "less.csv", "band").stderr
    with pytest.warns(UserWarning, match="'town'"):
        model.predict(NEW.drop(columns="town"), "band")
    NEW.rename(columns={"rooms": "room"}).to_csv("typo.csv", index=False)
    for command in ["impute", "m.npz", "typo.csv"], ["predict", "m.npz", "typo.csv", "band"]:
        assert "'rooms'; if 'room' is not that" in refusal(*command)
    Path("alien.csv").write_text("x,y\nu,v\nv,u\n")
    assert "lacks the model's column" in refusal("impute", "m.npz", "alien.csv")
    assert "unknown column 'bnad'" in refusal("predict", "m.npz", "new.csv", "bnad")


def test_impute_adds_a_lacking_column_to_the_users_own_file(model):
    less = NEW.drop(columns=["band", "pay"])[:6]
    expected = model.impute(less)
    assert list(expected) == [*less, "pay", "band"]
    text = "A title\r\n" + less.to_csv(index=False, sep=";", lineterminator="\r\n")
    Path("less.csv").write_bytes(text.encode())
    assert "added" in tnexp("impute", "m.npz", "less.csv", "-o", "out.csv").stderr
    whole = "A title\r\n" + expected.to_csv(index=False, sep=";", lineterminator="\r\n")
    assert Path("out.csv").read_bytes() == whole.encode()
    less.to_parquet("less.parquet")
    less.to_excel("less.xlsx", index=False)
    for name, read in ("parquet", pd.read_parquet), ("xlsx", pd.read_excel):
        for source in f"less.{name}", "less.csv":
            tnexp("impute", "m.npz", source, "-o", f"out.{name}")
            pd.testing.assert_frame_equal(read(f"out.{name}"), expected)
    assert openpyxl.load_workbook("out.xlsx").active.max_column == 6


@pytest.mark.parametrize("output", ["d.csv", "d.parquet"])
def test_draws_differ_only_in_the_gaps_and_keep_a_rows_cells_together(model, output):
    gappy = NEW.mask((RNG(0).random(NEW.shape) < 0.5) & NEW.columns.isin(["age", "pay", "band"]))
    gappy.astype({"age": "Int64"}).to_csv("gappy.csv", index=False, sep=";")
    tnexp("impute", "m.npz", "gappy.csv", "--draws", 3, "--seed", 1, "-o", output)
    found = pd.read_csv(output, sep=";") if output == "d.csv" else pd.read_parquet(output)
    assert list(found) == ["draw", *NEW]
    assert found["draw"].tolist() == [1] * 400 + [2] * 400 + [3] * 400
    assert found["age"].dtype == np.int64
    copies = [copy.drop(columns="draw").set_axis(NEW.index) for _, copy in found.groupby("draw")]
    for copy in copies:
        assert (gappy.isna() | (copy == gappy)).all(axis=None)
        both = copy[gappy["age"].isna() & gappy["pay"].isna()]
        assert (both["pay"] - 0.5 * both["age"]).std() < 4.5
    assert not copies[0].equals(copies[1])
    again = model.impute(gappy, 3, random_state=1)
    assert again.index.tolist() == [*NEW.index] * 3
    np.testing.assert_allclose(again["pay"], found["pay"])


@pytest.mark.parametrize("options", [{}, {"model": "bm_real", "rank": 2}])
def test_draws_carry_the_uncertainty_of_the_fit(options):
    """A share that was learnt from 100 rows has a standard error of 0.05."""
    table = pd.DataFrame({"a": ["x", "y"] * 50, "b": ["u", "u", "v", "v"] * 25})
    model = library.DensityModel(effort=0.1, **options).fit(table)
    drawn = model.impute(pd.DataFrame({"a": [None] * 2000, "b": None}), 100, random_state=0)
    shares = (drawn["a"] == "x").groupby(drawn["draw"].to_numpy()).mean()
    assert shares.mean() == pytest.approx(0.5, abs=0.03)
    assert 0.04 < shares.std() < 0.07


def test_a_fit_gets_back_most_of_the_correlation_that_smoothing_takes(monkeypatch):
    x = RNG(0).normal(size=400)
    table = pd.DataFrame({"x": x, "y": 0.6 * x + 0.8 * RNG(1).normal(size=400)})

    def lost():
        model = library.DensityModel(effort=0.3).fit(table.mask(RNG(2).random((400, 2)) < 0.2))
        return abs(
            1 - model.sample(20_000, random_state=0).corr()["x"]["y"] / table.corr()["x"]["y"]
        )

    restored = lost()
    monkeypatch.setattr("tnexp.fitting.validated.with_correlations", lambda mixture, *_: mixture)
    assert restored < min(0.1, lost() / 2)


def test_a_wrong_cell_is_named_with_what_was_expected(model):
    dirty = NEW.astype({"age": "Int64"})
    young = dirty.index[(dirty["age"] < 25) & (dirty["band"] == "<=50")]
    dirty.loc[young[0], "pay"], dirty.loc[young[1], "age"] = 60, 999
    dirty.loc[399, ["age", "pay", "rooms", "band", "town"]] = None
    dirty.to_csv("dirty.csv", index=False)
    tnexp("score", "m.npz", "dirty.csv", "--rows", "rows.csv")
    found = pd.read_csv("rows.csv")
    assert list(found)[:3] == ["row", "log_probability", "ticket"]
    top = found.nlargest(2, "surprise").sort_index()
    assert top.index.tolist() == [*young[:2]]
    assert top["suspect_column"].tolist() == ["pay", "age"]
    assert top["suspect_value"].astype(float).tolist() == [60, 999]
    assert top["expected_value"].astype(float).between(18, 35).all()
    assert found.iloc[399, 3:].isna().all()
    own = model.explain(dirty)
    np.testing.assert_allclose(own["surprise"], found["surprise"])
    assert own["suspect_value"][young[1]] == 999
    rows = dirty[own["suspect_column"] == "band"]
    exact = model.score_samples(rows.assign(band=None)) - model.score_samples(rows)
    assert len(rows) > 5
    np.testing.assert_allclose(own["surprise"][rows.index], exact)


@pytest.mark.parametrize(
    ("given", "expression"),
    [
        (["age>=40", "age<47"], "40 <= age < 47"),
        (["pay>41.25"], "pay > 41.25"),
        (["pay <= 30.3"], "pay <= 30.3"),
        (["rooms>1.5", "rooms<=3"], "1.5 < rooms <= 3"),
        (["town=a", "town=c=d", "band=<=50"], "town != 'b' and band == '<=50'"),
        (["age=30", "age=70", "age=75", "age<75", "rooms>0"], "age in (30, 70)"),
    ],
)
def test_conditions_on_ranges_and_sets(model, given, expression):
    options = [part for each in given for part in ("--given", each)]
    drawn = printed("sample", "m.npz", "-n", 500, "--seed", 0, *options)
    assert drawn.eval(expression).all()
    free = model.sample(200_000, random_state=0).eval(expression).mean()
    assert model.probability(given) == pytest.approx(free, abs=0.01)
    result = tnexp("query", "m.npz", "rooms", *options, "--table", "new.csv")
    assert f"probability of the condition: {model.probability(given):.6g}" in result.stderr
    found, rows = pd.read_csv(io.StringIO(result.stdout)), NEW.query(expression)
    assert (found["rows"] == len(rows)).all()
    np.testing.assert_allclose(
        found["observed"], [(rows["rooms"] == k).mean() for k in range(1, 5)]
    )
    pd.testing.assert_frame_equal(model.marginal("rooms", given, NEW), found)


def test_ranges_add_up_and_bad_conditions_are_refused(model):
    for column, limit in ("age", 33), ("pay", 40.1), ("pay", 40.15), ("rooms", 2):
        for pair in ("<", ">="), ("<=", ">"):
            assert sum(model.probability(f"{column}{o}{limit}") for o in pair) == pytest.approx(1)
    both = model.probability({"town": ["a", "b"]})
    assert both == pytest.approx(1 - model.probability({"town": "c=d"}))
    assert model.probability("age>200") == 0
    for given, cause in {
        "band<=50": "write band=<=50",
        "age>old": "unknown value of column 'age'",
        "age>200": "probability 0",
        "age": "a condition is",
    }.items():
        assert cause in refusal("query", "m.npz", "town", "--given", given)


def test_a_strict_limit_of_zero_leaves_zero_out():
    change = np.round(RNG(0).normal(size=400) * (RNG(1).random(400) < 0.3), 2)
    model = library.DensityModel(effort=0.05).fit(pd.DataFrame({"change": change}))
    assert model.probability("change>0") == pytest.approx((change > 0).mean(), abs=0.02)
    assert model.probability("change<0") == pytest.approx((change < 0).mean(), abs=0.02)


def test_dates_and_ordered_words_take_ranges():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG(0).integers(700, size=300), "D")
    sizes = pd.Categorical.from_codes(RNG(1).integers(3, size=300), ["S", "M", "L"], ordered=True)
    model = library.DensityModel(effort=0.05).fit(pd.DataFrame({"day": days, "size": sizes}))
    drawn = model.sample(300, ["day>2020-03-05", "day<=2020-03-20", "size>=M"], random_state=0)
    assert drawn["day"].between("2020-03-06", "2020-03-20").all()
    assert set(drawn["size"]) == {"M", "L"}


def test_a_target_gets_the_states_that_other_columns_would_take():
    """Two states can follow four copies of one coin, or the target's coin, but not both."""
    loud, quiet, rng = RNG(0).random(1200) < 0.5, RNG(1).random(1200) < 0.5, RNG(2)
    table = pd.DataFrame({f"c{k}": loud ^ (rng.random(1200) < 0.18) for k in range(4)})
    table = table.assign(cause=quiet, effect=quiet ^ (rng.random(1200) < 0.15))
    table[:800].to_csv("t.csv", index=False)
    losses = []
    for target in [], ["--target", "EFFECT"]:
        shape = ["--model", "hmm", "--rank", 2, "--topology", "star"]
        tnexp("fit", "t.csv", "-o", "t.npz", *shape, *target)
        model, test = library.load("t.npz"), table[800:]
        losses.append(model.score(test.assign(effect=None)) - model.score(test))
    assert losses[1] < 0.5 < 0.65 < losses[0]
    assert "target: effect" in tnexp("info", "t.npz").stdout
    assert (model.predict(test) == test["cause"]).all()
    assert "no --target" in refusal("fit", "t.csv", "-o", "t.npz", "--plain", *target)
    assert "unknown column" in refusal("fit", "t.csv", "-o", "t.npz", "--target", "nope")


@pytest.mark.parametrize("name", ["bm_real", "lps_complex"])
def test_a_squared_family_takes_targets_too(name):
    model = library.DensityModel(name, 3, effort=0.1, target=["band", "rooms"]).fit(TRAIN[:300])
    assert (model.predict(NEW, "band") == NEW["band"]).mean() > 0.85
    with pytest.raises(ValueError, match="name the column"):
        model.predict(NEW)


def test_it_imputes_in_a_pipeline():
    x = TRAIN[["age", "rooms"]].mask(RNG(0).random((1500, 2)) < 0.1)
    pipeline = make_pipeline(library.DensityModel(effort=0.05), LinearRegression())
    assert pipeline.fit(x, TRAIN["pay"]).score(x, TRAIN["pay"]) > 0.8
    assert pipeline[:1].get_feature_names_out().tolist() == ["age", "rooms"]
