"""What commands do to the user's files."""

import gzip
import json
import os
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import markov_codes, refusal, spawn, tnexp

QUICK = ["--effort", 0.02]


@pytest.fixture(autouse=True)
def model(empty_folder):
    """m.npz, in which x goes with u and y with v, and x is commoner."""
    Path("ab.csv").write_text("a,b\n" + "x,u\n" * 7 + "y,v\n" * 4 + "x,v\ny,u\n")
    tnexp("fit", "ab.csv", "-o", "m.npz", "--plain", "--model", "hmm", "--rank", 2, *QUICK)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a,b\nx,u\n,\n\ny,\n,\n\n", "a,b\nx,u\nx,u\n\ny,v\n,\n\n"),
        (
            'Title,,,\n,a,b,note\n007,x,,"  two\nlines "\n008,,v,=1+1',
            'Title,,,\n,a,b,note\n007,x,u,"  two\nlines "\n008,y,v,=1+1',
        ),
        ('\ufeffB; A\r\n""; x\r\nv; \r\n', '\ufeffB; A\r\n"u"; x\r\nv; y\r\n'),
    ],
)
def test_only_the_gaps_change(before, after):
    Path("t.csv").write_bytes(before.encode())
    assert tnexp("impute", "m.npz", "t.csv").stdout_bytes == after.encode()
    Path("t.csv.gz").write_bytes(gzip.compress(before.encode()))
    tnexp("impute", "m.npz", "t.csv.gz", "-o", "out.csv.gz")
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == after.encode()


def test_a_blank_line_in_a_single_column_is_a_gap():
    Path("t.csv").write_text("a\nx\n\ny\nx\n\n")
    tnexp("fit", "t.csv", "-o", "one.npz", *QUICK)
    assert tnexp("impute", "one.npz", "t.csv").stdout == "a\nx\nx\ny\nx\n\n"


def test_parquet_keeps_long_ids_lists_and_an_index_that_is_also_a_column():
    frame = pd.DataFrame({"a": ["y", None], "b": None, "tags": [[1], [2, 3]]})
    frame.assign(key=pd.array([2**62 + 1, None])).set_index("a", drop=False).to_parquet("t.parquet")
    tnexp("fit", "t.parquet", "-o", "other.npz", "--drop", "tags", *QUICK)
    tnexp("impute", "m.npz", "t.parquet", "-o", "out.parquet")
    found = pd.read_parquet("out.parquet")
    assert (found["a"].tolist(), found["b"].tolist()) == (["y", "x"], ["v", "u"])
    assert (found["key"].iloc[0], found.index[0], found["tags"].iloc[1].tolist()) == (
        2**62 + 1,
        "y",
        [2, 3],
    )
    assert f"y,v,[1],{2**62 + 1}" in tnexp("impute", "m.npz", "t.parquet").stdout


def test_merged_cells_errors_and_formulas_are_not_overwritten():
    book = openpyxl.Workbook()
    for row in [["a", "b"], ["y", "u"], [None, None], ["=A2", "#N/A"], [], ["x", "u"]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save("t.xlsx")
    assert "'A4', 'B4'" in tnexp("impute", "m.npz", "t.xlsx", "-o", "out.xlsx").stderr
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert list(sheet.values)[2:5] == [(None, "v"), ("=A2", "#N/A"), ("x", "u")]


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx", ".tsv"])
def test_another_ending_converts_and_keeps_the_types(suffix):
    Path("t.csv").write_text(f"code,n,x,a,b\n007,,0.5,x,\n008,{2**62 + 1},,,v\n")
    tnexp("impute", "m.npz", "t.csv", "-o", out := f"out{suffix}")
    if suffix == ".tsv":
        assert (
            Path(out).read_text()
            == f"code\tn\tx\ta\tb\n007\t\t0.5\tx\tu\n008\t{2**62 + 1}\t\ty\tv\n"
        )
    elif suffix == ".xlsx":
        assert list(openpyxl.load_workbook(out).active.values)[2] == (
            "008",
            str(2**62 + 1),
            None,
            "y",
            "v",
        )
    else:
        assert pq.read_table(out).to_pylist()[1] == {
            "code": "008",
            "n": 2**62 + 1,
            "x": None,
            "a": "y",
            "b": "v",
        }
        assert pq.read_schema(out).field("n").type == pa.int64()


def test_a_model_remembers_that_there_was_no_header():
    Path("t.csv").write_text("1,0\n" * 18 + "0,0\n1,1\n0,1\n")
    trained = tnexp(
        "fit", "t.csv", "-o", "m.npz", "--no-header", "--plain", "--rank", 2, *QUICK
    ).stdout
    score = json.loads(tnexp("score", "m.npz", "t.csv", "--json").stdout)
    assert score["rows"] == 21
    assert f"training NLL: {score['nll']:.4f}" in trained


def test_a_column_may_be_named_probability():
    Path("t.csv").write_text("probability,b\nhigh,u\nlow,v\nhigh,v\n")
    tnexp("fit", "t.csv", "-o", "m.npz", *QUICK)
    tnexp("query", "m.npz", "probability", "-o", "q.parquet")
    assert pd.read_parquet("q.parquet").set_index("probability")["probability_"].idxmax() == "high"


def test_a_private_file_stays_private():
    Path("out.csv").touch(0o600)
    tnexp("sample", "m.npz", "-o", "out.csv")
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600 or os.name == "nt"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("fit ab.csv -o data.csv", "end in .npz"),
        ("export m.npz --to hmm -o h.csv", "end in .npz"),
        ("export m.npz --to qasm -o h.npz", "end in .qasm"),
        ("sample m.npz -o s.json", "a table is written as"),
        ("sample m.npz -o s.parquet.gz", "a table is written as"),
        ("impute m.npz ab.csv -o s.ods", "a table is written as"),
        ("score m.npz ab.csv --rows s.npz", "a table is written as"),
        ("sample m.npz -o folder/", "names a folder"),
    ],
)
def test_a_wrong_ending_is_refused(args, message):
    assert message in refusal(*args.split())
    assert sorted(os.listdir()) == ["ab.csv", "m.npz"]


def test_a_full_disk_while_writing_a_spreadsheet_gets_one_line():
    resource = pytest.importorskip("resource")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    process = spawn("sample", "m.npz", "-n", 500, "-o", "s.xlsx", preexec_fn=limit)
    assert process.communicate()[1] == "Error: s.xlsx: File too large\n"
    assert sorted(os.listdir()) == ["ab.csv", "m.npz"]


def test_two_tables_of_one_name_keep_their_own_comparisons():
    for folder in "aba":
        Path(folder).mkdir(exist_ok=True)
        codes = markov_codes(40, 3, seed=ord(folder))
        pd.DataFrame(np.array(list("xyz"))[codes], columns=list("pqr")).to_csv(
            f"{folder}/data.csv", index=False
        )
        tnexp("compare", f"{folder}/data.csv", "--models", "hmm", "--ranks", 1, "--jobs", 1)
    for pattern in "results/*.parquet", "results/*.npz", "figures/*.png":
        assert len(list(Path().glob(pattern))) == 2
