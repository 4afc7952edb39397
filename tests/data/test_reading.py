import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tnexp.data.reading import FileOptions, read_table
from tnexp.data.table import TableOptions, make_table
from tnexp.data.text import as_text
from tnexp.data.writing import write_table
from tnexp.errors import InputError

ROWS = [
    ["name, first", "code", "height", "note"],
    ["NA", "01", "6'3\"", "=1+1"],
    ["None", "1", "", "a,b; c"],
    ["", "01", "5'8\"", "é"],
    ["?", "2", "5'8\"", "two\nlines"],
]


def text(rows=ROWS, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return buffer.getvalue()


def read(content, name="t.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return cells(name, **options)


def cells(name, **options):
    frame, _ = read_table(Path(name), FileOptions(**options))
    return [list(frame.columns), *frame.to_numpy().tolist()]


VARIANTS = {
    "clean": text(),
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "bars": text(delimiter="|"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "byte-order mark and CRLF": "\ufeff" + text(lineterminator="\r\n"),
    "no last newline": text()[:-1],
    "empty rows": "\n" * 70 + text([*ROWS[:2], [], [""] * 4, ["  "], *ROWS[2:], [], [""] * 4]),
    "title": "My survey, 2020\n\n" + text(),
    "padded title": text(
        [["Survey", "", "", ""], ["Made:", "today", "", ""], *ROWS], delimiter=";"
    ),
    "separator line": "sep=;\n" + text(delimiter=";"),
    "spaces": text([[f" {cell} " for cell in row] for row in ROWS]),
    "space before quotes": "\n".join(
        ", ".join(text([[c]], quoting=csv.QUOTE_ALL)[:-1] for c in r) for r in ROWS
    ),
    "trailing separators": text([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "empty columns": text([["", *row, ""] for row in ROWS]),
    "hard spaces": text().replace("; c", ";\xa0c"),
    "decomposed accents": text().replace("é", "e\u0301"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it(variant):
    assert read(VARIANTS[variant]) == ROWS


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".XLSX"])
def test_what_is_written_reads_back(suffix):
    write_table(as_text(pd.DataFrame(ROWS[1:], columns=ROWS[0])), Path(f"t{suffix}"))
    assert cells(f"t{suffix}") == ROWS


def test_a_formula_stays_text_in_a_spreadsheet():
    import openpyxl

    write_table(as_text(pd.DataFrame({"=A2": ["=1+1"]})), Path("t.xlsx"))
    assert [cell.data_type for cell in openpyxl.load_workbook("t.xlsx").active["A"]] == ["s", "s"]


LABELS = st.text("ab1 ,;|\t\"'=é\n", min_size=1, max_size=5).map(str.strip).filter(bool)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(LABELS, LABELS, LABELS).map(list), min_size=1, max_size=6))
def test_any_labels_survive_a_csv(rows):
    write_table(as_text(pd.DataFrame(rows, columns=["x", "y", "z"])), Path("t.csv"))
    assert cells("t.csv") == [["x", "y", "z"], *rows]


def test_one_column_is_not_split():
    assert read("word\nalpha\nbeta\n\ngamma delta\n") == [
        ["word"],
        ["alpha"],
        ["beta"],
        ["gamma delta"],
    ]


def test_sheets_with_a_title_an_offset_and_numbers():
    with pd.ExcelWriter("t.xlsx") as writer:
        pd.DataFrame([["Title"]]).to_excel(writer, header=False, index=False)
        pd.DataFrame({"a": [1, None], "b": [0.5, 2]}).to_excel(
            writer, startrow=2, startcol=1, index=False
        )
        pd.DataFrame({"c": ["x"]}).to_excel(writer, sheet_name="more", index=False)
    with pytest.raises(InputError, match=r"several sheets.*--sheet"):
        cells("t.xlsx")
    assert cells("t.xlsx", sheet="Sheet1") == [["a", "b"], ["1", "0.5"], ["", "2"]]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "empty"),
        ("a,b\n", "t.csv", "no rows"),
        ("a,a\n1,2\n", "t.csv", "2 columns are named 'a'"),
        ("a,b\n1,2\n1,2\n3\n", "t.csv", "row 4 has 1 cell"),
        ("a,b\n1,2\n1,2\n3,4,5\n", "t.csv", "row 4 has 3 cell"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "t.csv", "row 1 has 2 cell"),
        ('a,b\n1,"2\n3,4\n', "t.csv", "quote is never closed"),
        ("y,n\nn,n\ny,y\nn,y\n", "t.csv", "--no-header"),
        ("a,b\né,1\n".encode("cp1252"), "t.csv", "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "t.csv", "--encoding"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "t.csv", "row 4 looks like a total"),
        ("a b\nx 1\ny 2\n", "t.csv", "spaces may separate"),
        ("junk", "t.xlsx", "not a readable spreadsheet"),
        ("junk", "t.parquet", "Parquet"),
        (",".join(map(str, range(20_001))) + "\n", "t.csv", "limit is 20,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unusable_file_gets_its_cause(content, name, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(content, name)


def test_options_settle_what_is_ambiguous():
    assert read("y,n\nn,n\n", header=False) == [["0", "1"], ["y", "n"], ["n", "n"]]
    assert read("y,n\ny,n\n", header=True) == [["y", "n"], ["y", "n"]]
    assert read("a b\né 1\n".encode("cp1252"), encoding="cp1252", separator=" ") == [
        ["a", "b"],
        ["é", "1"],
    ]


def table(cells, /, **options):
    return make_table(as_text(pd.DataFrame(cells)), TableOptions(**options))


def test_only_empty_cells_are_missing_unless_named():
    cells = {"a": ["NA", "None", "01", "1", "", "?"]}
    found = table(cells)
    assert set(found.codebook.columns[0].labels) == {"NA", "None", "01", "1", "?"}
    assert (found.rows.codes[:, 0] < 0).tolist() == [False] * 4 + [True, False]
    assert ["'NA'" in found.notes[1], "'?'" in found.notes[0]] == [True, True]
    assert table(cells, missing=["NA", "?"]).rows.sizes == (3,)


def test_ids_are_left_out_and_measurements_are_binned():
    rng = np.random.default_rng(0)
    columns = {
        "number": rng.permutation(80),
        "key": [f"p{k}" for k in range(80)],
        "userID": rng.choice(10**6, 80, replace=False),
        "income": rng.choice(90_000, 80, replace=False),
        "height": ["NA", *(f"{value:.4f}".replace(".", ",") for value in rng.normal(2, 0.1, 79))],
        "age": np.arange(80) % 20,
    }
    found = table(columns)
    assert dict(zip(found.codebook.names, found.rows.sizes, strict=True)) == {
        "income": 8,
        "height": 9,
        "age": 20,
    }
    assert found.rows.counts([0]).tolist() == [10] * 8
    assert "'number', 'key', 'userID'" in found.notes[0]
    assert table(columns, columns=["KEY"]).rows.sizes == (80,)
    far = as_text(pd.DataFrame({"income": [-5, 1e9], "height": "NA", "age": "3.0"}))
    assert found.codebook.encode(far).tolist() == [[0, 8, 3], [7, 8, 3]]


def test_labels_that_differ_in_case_are_named_and_can_be_merged():
    cells = {"gene": ["Aa", "AA", "Aa", "b"]}
    assert table(cells).rows.sizes == (3,)
    assert "gene: Aa/AA" in table(cells).notes[0]
    assert 'look alike, kept apart: "a: it\'s/it’s."' in table({"a": ["it's", "it’s."]}).notes[0]
    assert table(cells, merge_case=True).codebook.columns[0].labels == ("Aa", "b")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": [f"x{k % 1001}" for k in range(3000)]}, {}, "1,001 labels, and the limit is 1,000"),
        ({"a": [f"{k % 30 + 1},500" for k in range(90)]}, {}, "thousands separator"),
        ({"a": ["950", *(f"{k % 30 + 1}.500" for k in range(90))]}, {}, "thousands separator"),
        ({"a": ["x", "y"], "w": [1, -1]}, {"weight": "w"}, "row 1: a weight must be"),
        ({"a": ["x", "y"], "w": [1, None]}, {"weight": "w"}, "a weight must be"),
        ({"a": ["x"]}, {"drop": ["b"]}, "unknown column 'b'; choose from 'a'"),
        ({"id": [1, 2, 3]}, {}, "no column to model"),
        ({"a": [[1], [2]]}, {}, "lists or records"),
    ],
)
def test_an_unusable_table_gets_its_cause(columns, options, message):
    with pytest.raises(InputError, match=message):
        table(columns, **options)
