import datetime

import numpy as np
import pandas as pd
import pytest

from tnexp.data.cells import RawTable
from tnexp.data.notation import Hints, read_dates, read_numbers
from tnexp.data.table import TableOptions, make_table
from tnexp.errors import InputError

RNG = np.random.default_rng
DAYS = pd.date_range("2021-01-01", periods=60, freq="5D")


def table(cells, /, **options):
    return make_table(RawTable.of(pd.DataFrame(cells)), TableOptions(**options))


def column(values, **options):
    return table({"a": values}, **options).codebook.columns[0]


def encoded(found, values):
    return found.codebook.encode(RawTable.of(pd.DataFrame({"a": values})))[:, 0].tolist()


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["x", "y"], "label"),
        ([True, False], "label"),
        (pd.Categorical(np.arange(60) % 30), "label"),
        ([f"{k % 30 * 997:05}" for k in range(60)], "label"),
        (np.arange(60) % 30 + 10**18, "label"),
        (["1", "2", "3+"], "label"),
        (pd.Categorical(["lo", "hi"], ["lo", "hi"], ordered=True), "ordinal"),
        (np.arange(60) % 20, "ordinal"),
        (["10%", "5%", "NA"], "ordinal"),
        (np.arange(60) % 21, "number"),
        (RNG(0).choice(900_000, 60, replace=False) + 100_000, "number"),
        ([f"${k * 1.25:.2f}" for k in range(60)], "number"),
        ([f"{k * 7} kg" for k in range(60)], "number"),
        (DAYS, "date"),
        (list(DAYS.date), "date"),
        (DAYS.strftime("%Y%m%d").astype(int), "date"),
        (DAYS.strftime("%d %b %Y"), "date"),
    ],
)
def test_kinds(values, kind):
    assert column(values).kind == kind
    assert f"{kind}: 'a'" in table({"a": values}).summary()
    assert column(values, types={"a": "label"}).kind == "label"


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        (["1.5", "-20.25", "3000"], [1.5, -20.25, 3000]),
        (["1,50", "-0,25"], [1.5, -0.25]),
        (["1,234.50", "12.00"], [1234.5, 12]),
        (["1.234,5 €", "7,0 €"], [1234.5, 7]),
        (["1,234,567", "1,500", "20"], [1234567, 1500, 20]),
        (["$1,500", "-$20"], [1500, -20]),
        (["1 500", "20"], [1500, 20]),
        (["1'500.5", "2.0"], [1500.5, 2]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["55%", "7%"], [55, 7]),
        (["-3.5°C", "2.0°C"], [-3.5, 2]),
    ],
)
def test_numbers_are_read_and_written_as_they_came(labels, values):
    notation, found = read_numbers(labels, Hints())
    assert found.tolist() == values
    assert notation.write(found, 3) == labels


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%SZ",
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_dates_are_read_and_written_as_they_came(form):
    dates = DAYS + pd.Timedelta(hours=15, minutes=7) * int("%M" in form)
    notation, found = read_dates(labels := list(dates.strftime(form)), Hints())
    assert found.tolist() == [date.timestamp() for date in dates]
    assert notation.write(found, 0) == labels


def test_numbers_and_text_in_one_column_are_each_read_in_their_own_way():
    found = table({"a": np.arange(60) / 8})
    assert encoded(found, [1.125, "2,25", "3,5", 4]) == encoded(found, [1.125, 2.25, 3.5, 4.0])


def test_a_doubt_about_day_and_month_is_put_to_the_user():
    labels = [f"{day}/{month}/2020" for day in range(1, 8) for month in range(1, 8)]
    with pytest.raises(InputError, match=r"'1/2/2020' may start .*--day-first"):
        column(labels)
    for day_first, month, day in (True, 2, 1), (False, 1, 2):
        notation, found = read_dates(labels, Hints(day_first=day_first))
        assert found[1] == datetime.datetime(2020, month, day, tzinfo=datetime.UTC).timestamp()
        assert notation.write(found, 0) == labels


def test_a_later_table_is_read_as_the_first_was_or_refused():
    plain, grouped = (
        table({"a": [form.format(k * 311) for k in range(1, 60)] * 2}) for form in ("{}", "{:,}.00")
    )
    assert encoded(grouped, ["8,500"]) == encoded(plain, ["8500"]) == encoded(plain, ["8500,25"])
    for doubtful in "8,500", "8.500":
        with pytest.raises(InputError, match="thousands separator"):
            encoded(plain, [doubtful])
    with pytest.raises(InputError, match="'5 lb' is not a number"):
        encoded(table({"a": [f"{k} kg" for k in range(30)]}), ["5 lb"])


@pytest.mark.parametrize(("rows", "bins", "tails"), [(100, 12, 0), (900, 30, 1), (10_000, 64, 1)])
def test_the_bins_follow_the_rows_and_share_them_equally_but_for_the_tails(rows, bins, tails):
    counts = table({"a": RNG(0).normal(size=rows)}).rows.counts([0])
    assert (len(counts), counts[0], counts[-1]) == (bins + 2 + 2 * tails, 0, 0)
    equal = np.add.reduceat(counts, [0, *range(2 + tails, bins + tails + 1)])
    assert np.ptp(equal) <= 1
    assert counts[1] == counts[-2] == pytest.approx(rows / bins * (0.3 if tails else 1), abs=1)


def test_a_frequent_value_has_a_bin_of_its_own():
    found = table({"a": np.append(np.zeros(1800), RNG(0).normal(0, 100, 200))})
    zero, below, above, far = encoded(found, [0, -1e-9, 1e-9, -150])
    assert (found.codebook.columns[0].labels[zero], found.rows.counts([0])[zero]) == ("0.0", 1800)
    assert far < below == zero - 1 == above - 2


def test_weights_take_part_in_the_quantiles():
    found = table({"a": np.arange(200) / 2, "w": [0.1] * 100 + [0.9] * 100}, weight="w", bins=10)
    np.testing.assert_allclose(found.rows.counts([0])[1:-1], 20, atol=2)


def test_only_empty_cells_are_missing_among_labels_unless_named():
    cells = {"a": ["NA", "None", "01", "1", "", "?"]}
    found = table(cells)
    assert set(found.codebook.columns[0].labels) == {"NA", "None", "01", "1", "?"}
    assert (found.rows.codes[:, 0] < 0).tolist() == [False] * 4 + [True, False]
    assert ["'NA'" in found.notes[1], "'?'" in found.notes[0]] == [True, True]
    assert table(cells, missing=["NA", "?"]).rows.sizes == (3,)


@pytest.mark.parametrize("count", [3, 40])
def test_na_among_numbers_is_missing(count):
    found = table({"a": [*map(str, range(count)), "NA", "?"] * 2})
    assert (found.rows.codes < 0).sum() == 4
    assert "'NA' is read as missing among the numbers of: 'a'" in found.notes


@pytest.mark.parametrize(
    "values", [["1.0", "2.0", "-99.0"], [1, 2, -99], [*range(18, 60), -99.0] * 2]
)
def test_a_numeric_mark_matches_however_it_is_written(values):
    assert "-99 may mean missing (--missing makes it so) in: 'a'" in table({"a": values}).notes
    found = table({"a": values}, missing=["-99,-98"])
    assert found.notes == ["no cell matches the missing-value mark: '-98'"]
    assert ((found.rows.codes[:, 0] < 0) == (np.array(values, float) == -99)).all()


def test_long_codes_are_never_rounded_into_one():
    codes = [str(10**18 + k) for k in range(3)]
    for values in codes, pd.Categorical(list(map(int, codes)), ordered=True):
        assert encoded(table({"a": values}), codes) == [0, 1, 2]


def test_beside_a_single_number_a_question_mark_is_a_label():
    assert encoded(table({"a": ["1", "?"]}), ["1", "?"]) == [0, 1]


def test_one_label_and_empty_cells_are_a_checkbox():
    found = table(cells := {"a": ["cat", None, "", "cat"], "b": ["x"] * 4})
    assert found.rows.codes.tolist() == [[0, 0], [1, 0], [1, 0], [0, 0]]
    assert "a checkbox" in found.notes[0]
    assert table(cells, types={"a": "label"}).rows.codes[:, 0].tolist() == [0, -1, -1, 0]


def test_ids_are_left_out_and_measurements_are_kept():
    rng = RNG(0)
    columns = {
        "number": rng.permutation(80),
        "key": [f"p{k}" for k in range(80)],
        "userID": rng.choice(10**6, 80, replace=False),
        "phone": rng.choice(10**9, 80, replace=False) + 10**9,
        "income": rng.choice(90_000, 80, replace=False),
        "height": ["<1", *(f"{value:.4f}".replace(".", ",") for value in rng.normal(2, 0.1, 79))],
        "age": np.arange(80) % 20,
    }
    found = table(columns, bins=8)
    assert dict(zip(found.codebook.names, found.rows.sizes, strict=True)) == {
        "income": 10,
        "height": 11,
        "age": 20,
    }
    assert "'number', 'key', 'userID', 'phone'" in found.notes[0]
    assert table(columns, columns=["KEY"]).rows.sizes == (80,)
    far = RawTable.of(pd.DataFrame({"income": [-5, 1e9], "height": "<1", "age": "3.0"}))
    assert found.codebook.encode(far).tolist() == [[0, 10, 3], [9, 10, 3]]


def test_labels_that_differ_in_case_are_named_and_can_be_merged():
    cells = {"gene": ["Aa", "AA", "Aa", "b"]}
    assert table(cells).rows.sizes == (3,)
    assert "gene: Aa/AA" in table(cells).notes[0]
    assert 'look alike, kept apart: "a: it\'s/it’s."' in table({"a": ["it's", "it’s."]}).notes[0]
    assert table(cells, merge_case=True).codebook.columns[0].labels == ("Aa", "b")


def test_a_column_that_is_not_used_may_hold_anything():
    frame = pd.DataFrame([[1, 2, [3], "x"], [2, 1, [4], "y"]], columns=["q", "q", "tags", "team"])
    assert table(frame, columns=["team"]).codebook.names == ["team"]
    assert table(frame, drop=["q", "tags"]).codebook.names == ["team"]
    with pytest.raises(InputError, match="2 columns are named 'q'"):
        table(frame, drop=["tags"])


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": [f"x{k % 1001}" for k in range(3000)]}, {}, "1,001 labels, and the limit is 1,000"),
        ({"a": [f"{k % 30 + 1},500" for k in range(90)]}, {}, "thousands separator"),
        ({"a": ["950", *(f"{k % 30 + 1}.500" for k in range(90))]}, {}, "thousands separator"),
        ({"a": ["x", "y"], "w": [1, -1]}, {"weight": "w"}, "row 1: a weight must be"),
        ({"a": ["x", "y"], "w": [1, None]}, {"weight": "w"}, "a weight must be"),
        ({"a": ["x", "y"], "w": [0, 0]}, {"weight": "w"}, "weight or a count of zero"),
        ({"a": ["x", "y"], "n": [1, 0.5]}, {"counts": "n"}, "a count must be a whole number"),
        ({"a": ["x", "y"], "n": [1, 10**9]}, {"counts": "n"}, "use --weight"),
        ({"a": ["x"]}, {"drop": ["b"]}, "unknown column 'b'; choose from 'a'"),
        ({"a": ["1", "x"]}, {"types": {"a": "number"}}, "'x' is not a number"),
        ({"a": ["x"]}, {"types": {"a": "text"}}, "choose from 'label'"),
        ({"id": [1, 2, 3]}, {}, "no column to model"),
        ({"a": [[1], [2]]}, {}, "lists or records"),
    ],
)
def test_an_unusable_table_gets_its_cause(columns, options, message):
    with pytest.raises(InputError, match=message):
        table(columns, **options)
