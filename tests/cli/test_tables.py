import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support import joint, markov_codes, opened, refusal, spawn, tnexp

ODD = ["$x_1$ \\frac{", "=1+1", "a,b", "../x"]
QUICK = ["--effort", 0.02]


def frame_of(output):
    """With the apostrophe that keeps a formula text taken off again."""
    text = output.stdout.replace("'=1+1", "=1+1")
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def nll(*args):
    return json.loads(tnexp("score", *args, "--json").stdout)["nll"]


@pytest.fixture
def table():
    """t.csv, with awkward names and labels, an id and gaps; and m.npz, fitted to it."""
    frame = pd.DataFrame(np.array(ODD)[markov_codes(200, 4, labels=4)], columns=ODD)
    frame[ODD[0]] += " too"  # or the header would look like data
    frame[ODD[3]] = frame[ODD[3]].replace(ODD[3], "../y")
    frame.iloc[::7, 1] = ""
    frame.insert(0, "id", [f"{k:04}" for k in range(200)])
    frame.to_csv("t.csv", index=False)
    summary = tnexp("fit", "t.csv", "-o", "m.npz", *QUICK).stderr
    assert re.search(r"200 rows × 4 columns, with 29 missing cells\n.*\nleft out as an id", summary)
    return frame


def test_another_process_gives_the_same_score_in_any_column_order(table):
    table.iloc[:, ::-1].assign(extra="x").to_csv("other.csv", index=False, sep=";")
    output = spawn("score", "m.npz", "other.csv", "--json").communicate()[0]
    assert json.loads(output) == {"nll": nll("m.npz", "t.csv"), "rows": 200}
    table.drop(columns="a,b").to_csv("less.csv", index=False)
    assert "lacks the model's column 'a,b'" in refusal("score", "m.npz", "less.csv")


def test_an_empty_cell_is_the_sum_over_its_labels(table):
    table.iloc[[0] * 5].assign(**{"=1+1": ["", *ODD]}).to_csv("five.csv", index=False)
    tnexp("score", "m.npz", "five.csv", "--rows", "rows.csv")
    rows = pd.read_csv("rows.csv")
    assert rows["row"].tolist() == [2, 3, 4, 5, 6]
    assert np.exp(rows["log_probability"][1:]).sum() == pytest.approx(
        np.exp(rows["log_probability"][0])
    )


def test_an_unseen_label(table):
    for name, label in (("new.csv", "novel"), ("gap.csv", "")):
        table.loc[3, "a,b"] = label
        table.to_csv(name, index=False)
    assert re.search("'a,b', row 5: .*'novel'", refusal("score", "m.npz", "new.csv"))
    assert nll("m.npz", "new.csv", "--unseen", "missing") == nll("m.npz", "gap.csv")
    assert (
        frame_of(tnexp("impute", "m.npz", "new.csv", "--unseen", "missing")).loc[3, "a,b"]
        == "novel"
    )


def test_query_sample_and_impute_speak_the_users_labels(table):
    answer = frame_of(tnexp("query", "m.npz", "a,b", "--given", "=1+1==1+1"))
    assert list(answer) == ["a,b", "probability"]
    assert answer.loc[answer["probability"].astype(float).idxmax(), "a,b"] == "=1+1"

    draw = ["sample", "m.npz", "-n", 50, "--given", "../x=a,b", "--seed", 1]
    drawn = frame_of(tnexp(*draw))
    assert (list(drawn), set(drawn["../x"]), set(drawn["a,b"]) <= set(ODD)) == (ODD, {"a,b"}, True)
    assert drawn.equals(frame_of(tnexp(*draw)))

    filled = frame_of(tnexp("impute", "m.npz", "t.csv"))
    assert filled.where(table != "", "").equals(table)
    given = [f"--given={name}={table.loc[0, name]}" for name in ODD if name != "=1+1"]
    posterior = frame_of(tnexp("query", "m.npz", "=1+1", *given)).set_index("=1+1")
    assert filled.loc[0, "=1+1"] == posterior["probability"].astype(float).idxmax()


def test_info_and_its_plot(table):
    assert "a,b: label; " in tnexp("info", "m.npz", "--plot", "mi.svg").stdout
    assert "$x_1$" in Path("mi.svg").read_text()


def test_impossible_rows_and_conditions():
    Path("t.csv").write_text("a,b,c\nx,x,x\ny,y,y\n")
    Path("u.csv").write_text("a,b,c\nx,x,\nx,y,\n")
    tnexp("fit", "t.csv", "-o", "m.npz", "--plain", "--model", "hmm", "--rank", 2)
    assert nll("m.npz", "u.csv") == np.inf
    assert "probability 0" in refusal("query", "m.npz", "c", "--given", "a=x", "--given", "b=y")
    assert "row 3" in refusal("impute", "m.npz", "u.csv")


@pytest.mark.parametrize("name", ["bm_real", "bm_complex", "lps_real", "lps_complex"])
def test_all_commands_agree_on_what_an_optimiser_left_of_an_unseen_row(name):
    Path("t.csv").write_text("x,y,z\n" + "a,a,p\nb,b,q\n" * 5)
    Path("u.csv").write_text("x,y,z\na,b,\na,b,p\na,b,q\n")
    tnexp("fit", "t.csv", "-o", "m.npz", "--plain", "--model", name, "--rank", 2, *QUICK)
    tnexp("score", "m.npz", "u.csv", "--rows", "rows.csv")
    gap, *whole = pd.read_csv("rows.csv")["log_probability"]
    assert -np.inf < gap < -30
    assert gap == pytest.approx(np.logaddexp(*whole), abs=1e-3)
    given = ["--given", "x=a", "--given", "y=b"]
    answer = frame_of(tnexp("query", "m.npz", "z", *given))["probability"].astype(float)
    np.testing.assert_allclose(answer, np.exp(np.array(whole) - gap), atol=1e-3)
    assert frame_of(tnexp("impute", "m.npz", "u.csv")).loc[0, "z"] == "pq"[answer.idxmax()]
    assert set(frame_of(tnexp("sample", "m.npz", *given))["y"]) == {"b"}


@pytest.mark.parametrize("gap", [0, 600, 1200])
def test_a_row_that_is_half_of_each_member_is_imputed(gap):
    favour, names = np.array([[0.9, 0.1], [0.1, 0.9]]), [f"c{k}" for k in range(1201)]
    core = np.einsum("ab,ax->axb", np.eye(2), favour)[:, :, None]
    cores = [core.sum(axis=0)[None], *[core] * 1199, core.sum(axis=3, keepdims=True)]
    meta = {"format": 1, "model": "hmm", "columns": names, "categories": [["a", "b"]] * 1201}
    np.savez(
        "m.npz",
        meta=json.dumps(meta | {"members": 2}),
        **{f"core_{k}": c for k, c in enumerate(cores)},
    )
    row = ["a"] * 599 + ["b"] * 601
    row.insert(gap, "")
    pd.DataFrame([row], columns=names).to_csv("t.csv", index=False)
    assert nll("m.npz", "t.csv") == pytest.approx(-599 * np.log(0.09) - np.log(0.41))
    assert frame_of(tnexp("impute", "m.npz", "t.csv")).iloc[0, gap] == "b"
    given = [f"--given={name}={cell}" for name, cell in zip(names, row, strict=True) if cell]
    answer = frame_of(tnexp("query", "m.npz", names[gap], *given))["probability"].astype(float)
    np.testing.assert_allclose(answer, [0.09 / 0.82, 0.73 / 0.82])


def test_a_model_remembers_how_to_read_its_table():
    rows = [f"{k * 7 % 50 / 10},{'?Aa'[k % 3]},{k % 4}\n" for k in range(100)]
    Path("t.csv").write_text("".join(rows))
    reading = ["--no-header", "--missing", "?", "--merge-case", "--weight", "2", "--bins", 4]
    tnexp("fit", "t.csv", "-o", "m.npz", *reading, *QUICK)
    assert json.loads(tnexp("score", "m.npz", "t.csv", "--json").stdout)["rows"] == 100
    assert tnexp("impute", "m.npz", "t.csv").stdout.startswith("0.0,A,0\n0.7,A,1\n")
    tnexp("sample", "m.npz", "-o", "s.csv", "--given", "0=99")
    assert set(pd.read_csv("s.csv")["0"]) == {99}
    assert json.loads(tnexp("score", "m.npz", "s.csv", "--json").stdout)["rows"] == 10


@pytest.mark.parametrize("name", ["mps_real", "mps_pos", "bm_complex"])
def test_a_tensor_is_compressed(name):
    tensor = np.random.default_rng(0).random((3, 4, 5, 2))
    np.save("t.npy", tensor)
    output = tnexp("fit", "t.npy", "-o", "m.npz", "--model", name, "--rank", 2, *QUICK).stdout
    chain, p = opened(), tensor / tensor.sum()
    assert float(re.search(r"KL: (\S+)", output)[1]) == pytest.approx(
        (p * np.log(p / joint(chain))).sum(), rel=1e-5
    )
    assert f"compression ratio: {120 / chain.n_params:.4g}" in output


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        ([[1, -1]], "0 or more"),
        ([[1, np.nan]], "finite"),
        ([[1, 0]], "no zero entry"),
        (["a"], "real numbers"),
    ],
)
def test_a_bad_tensor_is_refused(tensor, message):
    np.save("t.npy", np.array(tensor))
    assert message in refusal("fit", "t.npy", "-o", "m.npz", "--model", "mps_real", "--rank", 1)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("fit t.csv -o t.csv", "is an input"),
        ("fit t.csv -o t.csv/m.npz", "cannot be written"),
        ("fit absent.csv -o m.npz", "no such file"),
        ("impute m.npz t.csv -o t.csv", "is an input"),
        ("score t.csv m.npz", "not a model file"),
        ("query m.npz nothing", "choose from"),
        ("query m.npz ../x --given a,b=novel", "choose from"),
        ("query m.npz ../x --given a,b", "COLUMN=VALUE"),
        ("sample m.npz -n 100000000000", "GB"),
        ("compare t.csv --models hmm,born", "choose from"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(table, args, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in refusal(*args.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_compare(table):
    Path("t.csv").rename(name := "$my table$.csv")
    output = tnexp("compare", name, "--models", "hmm,bm_real", "--ranks", "1,4", "--jobs", 1).stdout
    assert re.search(r"5 +independent .* ± .* ± .*available cases", output)
    frame = pd.read_parquet("results/compare__my_table_.parquet")
    assert list(frame["model"]) == ["hmm", "bm_real"] * 2 + ["independent", "chow_liu", "bayesnet"]
    assert Path("figures/compare__my_table_.png").exists()
    scores = [nll(path, name) for path in frame["model_file"]]
    parts = frame[["nll", "valid_nll", "test_nll"]] @ [0.64, 0.16, 0.2]
    np.testing.assert_allclose(scores, parts)
    assert nll("results/compare__my_table_.npz", name) < scores[0] - 1


def test_the_tutorial_runs():
    page = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page, re.S):
        if language == "python":
            exec(block, {})
        for line in block.splitlines() if language == "sh" else []:
            program, *args = shlex.split(line, comments=True)
            assert program == "tnexp"
            tnexp(*args)
    before, after = pd.read_csv("patients.csv"), pd.read_csv("filled.csv")
    assert after.notna().all(axis=None)
    assert after.where(before.notna()).equals(before)
    first = pd.read_csv("scores.csv").nlargest(1, "surprise").iloc[0]
    assert (first["id"], first["suspect_column"]) == (7, "bmi")
    assert 18 < float(first["expected_value"]) < 40
    assert list(pd.read_csv("course.csv")) == ["row", "id", "course", "p_fast", "p_slow"]
    assert pd.read_csv("synthetic.csv").shape == (400, 9)
