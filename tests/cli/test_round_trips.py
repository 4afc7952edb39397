"""Generated tables of every type, through every format."""

import csv
import datetime
import io
import zipfile
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tnexp as library

from support import tnexp

read_excel = partial(pd.read_excel, engine="openpyxl")
ROWS = 60
QUICK = {"model": "hmm", "rank": 2, "effort": 1e-3}
START = pd.Timestamp("2021-03-01")
# From a row's number k below 40 to a cell.
TYPED = {
    "word": lambda k: ["lo", "a,b", 'say "é"', "two\nlines"][k % 4],
    "flag": lambda k: k % 2 == 0,
    "grade": lambda k: k % 5,
    "age": lambda k: 18 + k,
    "height": lambda k: round(1.5 + k / 100, 2),
    "price": lambda k: f"${k * 61.25:,.2f}",
    "day": lambda k: START + pd.Timedelta(days=11 * k),
}
ARROW_ONLY = {
    "long": (lambda k: 1234567890123456789 + k % 3, "Int64"),
    "small": (lambda k: k, "Int8"),
    "single": (lambda k: k / 10, "float32"),
    "cents": (lambda k: Decimal(100 + 7 * k) / 100 + Decimal("0.00"), object),
    "date": (lambda k: datetime.date(2020, 1, 1) + datetime.timedelta(9 * k), object),
    "zoned": (
        lambda k: pd.Timestamp("2021-03-01 08:30", tz="Europe/Paris") + pd.Timedelta(hours=37 * k),
        None,
    ),
    "level": (lambda k: "zma"[k % 3], pd.CategoricalDtype(list("zma"), ordered=True)),
    "kind": (lambda k: "qp"[k % 2], pd.CategoricalDtype(list("qp"))),
}
generated = settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])


@st.composite
def tables(draw, makers):
    """A frame without gaps, and a mask of cells to hide. The first and last rows stay whole."""
    names = draw(st.permutations(list(makers)))[: draw(st.integers(len(makers) - 2, len(makers)))]
    rng, columns = np.random.default_rng(draw(st.integers(0, 99))), {}
    for name in names:
        make, dtype = makers[name] if name in ARROW_ONLY else (makers[name], None)
        columns[name] = pd.Series([make(int(k)) for k in rng.permutation(ROWS) % 40], dtype=dtype)
    hidden = rng.random((ROWS, len(names))) < 0.15
    hidden[[0, -1]] = False
    return pd.DataFrame(columns), hidden


def fit(path, *options):
    tnexp(
        "fit", path, "-o", "m.npz", *(f"--{key}={value}" for key, value in QUICK.items()), *options
    )


def with_gaps(frame, hidden):
    nullable = {name: "Int64" for name in ("grade", "age") if name in frame}
    return frame.astype(nullable | ({"flag": "boolean"} if "flag" in frame else {})).mask(hidden)


@generated
@given(
    tables(TYPED),
    st.sampled_from(
        [
            (",", "utf-8", "\n"),
            (";", "cp1252", "\r\n"),
            ("\t", "utf-16", "\r\n"),
            ("|", "utf-8-sig", "\n"),
        ]
    ),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_text(table, dialect, quoting):
    (frame, hidden), (separator, encoding, ending) = table, dialect
    reading = ["--encoding", encoding] * (not encoding.startswith("utf-8"))
    style = {"sep": separator, "index": False, "quoting": quoting, "date_format": "%d.%m.%Y"}
    style |= {"decimal": "," if separator == ";" else ".", "lineterminator": ending}

    def saved(text):
        return f"My survey{ending}{ending}{text}{ending}".encode(encoding)

    Path("whole.csv").write_bytes(saved(frame.to_csv(**style)))
    Path("gaps.csv").write_bytes(saved(with_gaps(frame, hidden).to_csv(**style)))
    fit("whole.csv", *reading)
    assert (
        tnexp("impute", "m.npz", "whole.csv", *reading).stdout_bytes
        == Path("whole.csv").read_bytes()
    )

    tnexp("impute", "m.npz", "gaps.csv", "-o", "filled.csv", *reading)
    how = {"sep": separator, "encoding": encoding, "skiprows": 2}
    texts = pd.read_csv("filled.csv", dtype=str, **how)
    assert texts.notna().all(axis=None)
    assert saved(texts.to_csv(**style)) == Path("filled.csv").read_bytes()
    assert saved(texts.mask(hidden).to_csv(**style)) == Path("gaps.csv").read_bytes()
    types = pd.read_csv("whole.csv", decimal=style["decimal"], **how).dtypes
    assert pd.read_csv("filled.csv", decimal=style["decimal"], **how).dtypes.equals(types)

    sample = tnexp("sample", "m.npz", "-n", 30, "--seed", 0).stdout
    assert pd.read_csv(io.StringIO(sample), decimal=style["decimal"]).dtypes.equals(types)
    Path("sample.csv").write_text(sample, encoding="utf-8")
    assert "outside" not in tnexp("score", "m.npz", "sample.csv").stderr


@generated
@given(tables(TYPED | ARROW_ONLY), st.booleans())
def test_parquet(table, from_pandas):
    frame, hidden = table
    frame.index = pd.Index([f"r{k}" for k in range(ROWS)])
    for name, each in ("whole", frame), ("gaps", with_gaps(frame, hidden)):
        arrow = pa.Table.from_pandas(each, preserve_index=from_pandas)
        pq.write_table(arrow if from_pandas else arrow.replace_schema_metadata(), f"{name}.parquet")
    fit("whole.parquet")
    for name in "whole", "gaps":
        tnexp("impute", "m.npz", f"{name}.parquet", "-o", "filled.parquet")
        before, after = (pq.read_table(f"{each}.parquet") for each in (name, "filled"))
        assert after.schema.equals(before.schema, check_metadata=True)
        for old, new in zip(before.columns, after.columns, strict=True):
            assert not new.null_count
            assert new.filter(old.is_valid()).to_pylist() == old.drop_null().to_pylist()
    tnexp("sample", "m.npz", "-n", 200, "-o", "sample.parquet", "--seed", 0)
    types = pd.read_parquet("whole.parquet").dtypes
    assert pd.read_parquet("sample.parquet").dtypes.equals(types)


def sheet_cells(path):
    book = openpyxl.load_workbook(path)
    return {
        (s.title, c.coordinate): (c.value, c.number_format, c.font.b)
        for s in book
        for row in s
        for c in row
    }


@generated
@given(tables(TYPED))
def test_xlsx(table):
    frame, hidden = table
    for name, each in ("whole", frame), ("gaps", with_gaps(frame, hidden)):
        with pd.ExcelWriter(
            f"{name}.xlsx", engine="xlsxwriter", datetime_format="d mmm yy"
        ) as writer:
            each.to_excel(writer, sheet_name="Data", startrow=2, startcol=1, index=False)
            sheet, chart = writer.sheets["Data"], writer.book.add_chart({"type": "line"})
            sheet.write_formula("A1", '="My "&"survey"', None, "My survey")
            chart.add_series({"values": "=Data!$B$4:$B$9"})
            sheet.insert_chart("M2", chart)
    fit("whole.xlsx")
    for name, mask in ("whole", hidden & False), ("gaps", hidden):
        tnexp("impute", "m.npz", f"{name}.xlsx", "-o", "filled.xlsx")
        old, new = (zipfile.ZipFile(f"{each}.xlsx") for each in (name, "filled"))
        changed = [part for part in old.namelist() if old.read(part) != new.read(part)]
        assert changed == ["xl/worksheets/sheet1.xml"] * (name == "gaps")
        before, after = sheet_cells(f"{name}.xlsx"), sheet_cells("filled.xlsx")
        assert sum(before[place] != after[place] for place in after) == mask.sum()
        assert read_excel("filled.xlsx", header=None).iloc[0, 0] == "My survey"
        loaded = read_excel("filled.xlsx", skiprows=2).iloc[:, 1:]
        assert loaded.notna().all(axis=None)
        types = read_excel("whole.xlsx", skiprows=2).iloc[:, 1:].dtypes
        assert loaded.dtypes.equals(types)
    tnexp("sample", "m.npz", "-n", 30, "-o", "sample.xlsx", "--seed", 0)
    assert read_excel("sample.xlsx").dtypes.equals(types)


@generated
@given(tables(TYPED | ARROW_ONLY), st.booleans())
def test_dataframes(table, numbered):
    frame, hidden = table
    frame.index = pd.Index(np.arange(ROWS) // 2, name="twice")
    gaps = with_gaps(frame, hidden)
    if numbered:
        frame.columns = gaps.columns = range(frame.shape[1], 0, -1)
    model = library.DensityModel(**QUICK).fit(frame)
    model.save("m.npz")
    again = library.load("m.npz")
    pd.testing.assert_frame_equal(again.impute(frame), frame)
    pd.testing.assert_frame_equal(filled := again.impute(gaps), model.impute(gaps))
    pd.testing.assert_frame_equal(filled.mask(hidden), gaps)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(
        sample := again.sample(50, random_state=0), model.sample(50, random_state=0)
    )
    pd.testing.assert_series_equal(sample.dtypes, frame.dtypes)
    assert sample.iloc[0].map(type).equals(frame.iloc[0].map(type))
    np.testing.assert_array_equal(again.score_samples(sample), model.score_samples(sample))


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
@settings(generated, max_examples=3)
@given(tables(TYPED))
def test_a_tally_equals_its_expansion(suffix, table):
    frame, counts = table[0], 1 + table[1].sum(axis=1) ** 3
    write = {".csv": "to_csv", ".parquet": "to_parquet", ".xlsx": "to_excel"}[suffix]
    samples = []
    for each, options in (
        (frame.assign(n=counts), ["--counts", "n"]),
        (frame.loc[frame.index.repeat(counts)][::-1], []),
    ):
        getattr(each, write)(f"t{suffix}", index=False)
        fit(f"t{suffix}", *options)
        samples.append(
            tnexp("sample", "m.npz", "--seed", 0).stdout
            + tnexp("score", "m.npz", f"t{suffix}").stdout[:10]
        )
    assert samples[0] == samples[1]
