import csv
import gzip
import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tnexp.data.formats.header import FileOptions
from tnexp.data.reading import read_table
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
    table = read_table(Path(name), FileOptions(**options))
    columns = [
        table.cells(k).by_row(np.array(table.cells(k).labels, object), "")
        for k in range(len(table.names))
    ]
    return [table.names, *np.transpose(columns).tolist()]


def as_text(frame):
    return frame.astype("category")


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


@pytest.mark.parametrize(
    "suffix", [".csv", ".tsv", ".csv.gz", ".tsv.bz2", ".txt.xz", ".parquet", ".XLSX"]
)
def test_what_is_written_reads_back(suffix):
    write_table(as_text(pd.DataFrame(ROWS[1:], columns=ROWS[0])), Path(f"t{suffix}"))
    assert cells(f"t{suffix}") == ROWS


def test_a_formula_stays_text_in_a_spreadsheet():
    write_table(as_text(pd.DataFrame({"=A2": ["{=1+1}"]})), Path("t.xlsx"))
    assert [cell.data_type for cell in openpyxl.load_workbook("t.xlsx").active["A"]] == ["s", "s"]


LABELS = st.text("ab1 ,;|\t\"'=-@é\n", min_size=1, max_size=5).map(str.strip).filter(bool)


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
        ("a,b\n1,2\n1,2\n3\n", "t.csv", "row 4 has 1 cell.*--skip-footer 1"),
        ("a,b\n1,2\n1,2\n3,4,5\n", "t.csv", "row 4 has 3 cell"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "t.csv", "row 1 has 2 cell"),
        ('a,b\n1,"2\n3,4\n', "t.csv", "quote is never closed"),
        ("y,n\nn,n\ny,y\nn,y\n", "t.csv", "--no-header"),
        ("a,b\né,1\n".encode("cp1252"), "t.csv", "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "t.csv", "--encoding"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "t.csv", "row 4 looks like a total"),
        ("a b\nx 1\ny 2\n", "t.csv", "spaces may separate"),
        (
            "512,33,b\n" + "".join(f"{k * 37},{k * 3},c\n" for k in range(1, 9)),
            "t.csv",
            "--no-header",
        ),
        ('a\tb\tc\nx\tu\t"so\ny\tv\tok\nx\tu\t15"\n', "t.tsv", "quote in row 2 swallows"),
        (">s0\nAACC\n>s1\nCCCA\n", "t.fasta", "FASTA"),
        ("% note\n@RELATION iris\n@attribute a numeric\n", "t.arff", "ARFF"),
        ('[{"a": 1, "b": 2}]', "t.json", "JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0", "t.png", "not text at all"),
        ("junk", "t.csv.gz", "Not a gzipped file"),
        (gzip.compress(b"a,b\nx,y\n" * 9)[:-12], "t.csv.gz", "ended before"),
        ("junk", "t.sav", "not a readable .sav"),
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


def test_a_wrong_encoding_is_not_advised_again():
    with pytest.raises(InputError, match=r"not utf-16 text. It may be UTF-8, which needs no"):
        read("a,b\nx,y\n", encoding="utf-16")


def test_a_label_that_a_spreadsheet_would_run_gets_an_apostrophe():
    risky, plain = (
        ["=1+1", "@SUM(A1)", "+A1", "-1+1", "'=x"],
        ["+", "-", "-/-", "-5", "-$5", "+1.5", "-" + "9" * 19, "'a"],
    )
    write_table(as_text(pd.DataFrame({"=h": risky + plain})), Path("t.csv"))
    assert Path("t.csv").read_text().split() == [*("'" + t for t in ["=h", *risky]), *plain]
    assert cells("t.csv") == [[label] for label in ["=h", *risky, *plain]]


BODY = [[str(9000 + k), "yn"[k % 2], "yyn"[k % 3], str(20 + k * 7 % 31)] for k in range(30)]
NAMES = ["RespondentID", "Tea?", "Rain?", "Age"]


def saved(rows, suffix):
    if suffix == ".xlsx":
        pd.DataFrame(rows).to_excel("t.xlsx", header=False, index=False)
    else:
        Path("t.csv").write_text(text(rows))
    return f"t{suffix}"


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("above", "below", "row", "option", "count"),
    [
        ([["", "Response", "Response", ""]], [], 2, "header_rows", 2),
        ([["", "", "", "years"]], [], 2, "header_rows", 2),
        ([["Id", "Like tea?", "Like rain?", "Age?"], ['{"Q":1}'] * 4], [], 2, "header_rows", 3),
        ([], [[""] * 4, ["Source: ONS", "", "", ""]], 33, "skip_footer", 1),
        (
            [],
            [["Notes:", "", "", ""], [""] * 4, ["1. Ages are rounded", "", "", ""]],
            32,
            "skip_footer",
            3,
        ),
        ([], [["Total", "", "", "999"], ["Source: ONS", "", "", ""]], 32, "skip_footer", 2),
    ],
)
def test_a_row_unlike_its_columns_is_named_with_its_option(
    suffix, above, below, row, option, count
):
    name = saved([NAMES, *above, *BODY, *below], suffix)
    with pytest.raises(InputError, match=f"row {row} .*--{option.replace('_', '-')} {count}"):
        cells(name)
    assert cells(name, **{option: count}) == [NAMES, *BODY]
    assert len(cells(name, header_rows=1, skip_footer=0)) > len(BODY) + 1


@pytest.mark.parametrize("last", [["9999", "", "", ""], ["", "maybe", "y", ""], ["", "", "", "99"]])
def test_an_odd_last_row_with_one_ordinary_cell_is_data(last):
    assert cells(saved([NAMES, *BODY, last], ".csv"))[-1] == last


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_question_that_spans_its_options(suffix):
    rows = [["id", "Pets?", "", "", "", "Tea?"], ["", "cat", "dog", "fish", "bird", "Response"]]
    rows += [
        [str(k), "cat" * (k % 2), "dog", "", "bird" * (k % 3 == 0), "yn"[k % 2]] for k in range(20)
    ]
    with pytest.raises(InputError, match="rows 1 and 2 look like one header; use --header-rows 2"):
        cells(name := saved(rows, suffix))
    pets = [f"Pets?: {pet}" for pet in rows[1][1:5]]
    assert cells(name, header_rows=2) == [["id", *pets, "Tea?"], *rows[2:]]


@pytest.mark.parametrize("rows", [["x,u"] * 7 + ["y,v"] * 40 + ["z,w"] * 2, ["x,u", "y,v"] * 1500])
def test_sorted_or_alternating_rows_are_all_data(rows):
    assert len(read("\n".join(["a,b", *rows]))) == 1 + len(rows)


def test_skipped_lines_may_hold_anything():
    content = 'a "title,with,more,cells\nx;y\n' + text() + "made by, us\n"
    assert read(content, skip_rows=2, skip_footer=1) == ROWS


def test_merged_cells_hold_what_they_show_and_errors_are_named():
    book = openpyxl.Workbook()
    for row in [["Title"], ["a", "b", "c"], ["y", 1, "#DIV/0!"], [None, 2, "=B4"], ["x", None, 3]]:
        book.active.append(row)
    for cells_merged in "A1:C1", "A3:A4", "A5:B5":
        book.active.merge_cells(cells_merged)
    book.save("t.xlsx")
    assert cells("t.xlsx") == [["a", "b", "c"], ["y", "1", ""], ["y", "2", ""], ["x", "x", "3"]]
    assert "'C3', 'C4'" in read_table(Path("t.xlsx")).notes[1]


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_value_labels_and_declared_missing_values_count(suffix):
    frame = pd.DataFrame({"mood": [2, 1, 9, 2] * 8, "age": [*range(20, 51), 99]})
    labels = {"mood": {1: "sad", 2: "glad", 9: "refused"}, "age": {99: "99 or more"}}
    if suffix == ".sav":
        pyreadstat.write_sav(
            frame, "t.sav", variable_value_labels=labels, missing_ranges={"mood": [9]}
        )
    else:
        frame["mood"] = frame["mood"].astype(object).replace(9, "a")
        pyreadstat.write_dta(
            frame, "t.dta", variable_value_labels=labels, missing_user_values={"mood": ["a"]}
        )
    assert cells(f"t{suffix}")[1:4] == [["glad", "20"], ["sad", "21"], ["", "22"]]
    assert read_table(Path(f"t{suffix}")).cells(0).labels == ["sad", "glad"]


def test_a_cell_too_long_for_a_spreadsheet_is_refused():
    with pytest.raises(InputError, match="holds 32,767 characters"):
        write_table(pd.DataFrame({"a": ["x" * 40_000]}), Path("t.xlsx"))
    assert not list(Path().iterdir())
