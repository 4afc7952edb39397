"""Sequences in files, and the commands on them."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tnexp as library
from tnexp.data.alphabet import Alphabet
from tnexp.data.formats.header import FileOptions
from tnexp.data.sequence_files import read_sequences
from tnexp.errors import InputError

from support import markov_codes, tnexp

WORDS = [
    [("sun", "rain", "fog")[k] for k in row[: 1 + n % 9]]
    for n, row in enumerate(markov_codes(90, 9))
]
DNA = ["".join("ACG"[k] for k in row) for row in markov_codes(30, 70)]
DAYS = [f"day {k}" for k in range(9)]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def read(name, content, **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    raw = read_sequences(Path(name), FileOptions(**options))
    data = (alphabet := Alphabet.of(raw)).encode(raw)
    return [
        part.tolist()
        for part in np.split(np.array([*alphabet.labels, ""])[data.codes], data.starts[1:])
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.csv", lines(WORDS)),
        ("s.csv", lines([DAYS, *WORDS], ";")),
        ("s.csv", lines([range(9), *WORDS])),
        ("s.csv", "\ufeffDiary\n\n" + lines([DAYS, *WORDS]).replace("\n", "\r\n") + ",,,\n"),
        ("s.csv", lines([k, *row] for k, row in enumerate(WORDS))),
        (
            "s.tsv",
            lines(
                [["id", "sex", *DAYS], *([k, "mf"[k % 2], *r] for k, r in enumerate(WORDS))], "\t"
            ),
        ),
        ("s.csv", lines([*row, *[""] * (9 - len(row))] for row in WORDS)),
        ("s.txt", lines(WORDS, " ")),
        ("s.txt", "\ufeff" + lines(WORDS, ", ").replace("\n", " \r\n\n")),
        ("s.txt.gz", gzip.compress(lines(WORDS, "\t").encode())),
    ],
    ids=range(10),
)
def test_words_are_read_alike_from_every_form(name, content):
    assert read(name, content) == WORDS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.txt", lines(DNA, "")),
        ("s.txt", lines(DNA, " ")),
        ("s.fa", "".join(f">{k} x\n{s[:60]}\n{s[60:].lower()}\n\n" for k, s in enumerate(DNA))),
        ("s.txt", "; a note\n" + "".join(f">{k}\r\n{s}\r\n" for k, s in enumerate(DNA))),
    ],
    ids=range(4),
)
def test_letters_are_read_alike_from_every_form(name, content):
    assert read(name, content) == list(map(list, DNA))


def test_what_counts_as_a_symbol_or_a_gap():
    assert read("s.txt", "to be, or?\n") == [list("to be, or?")]
    assert read("s.txt", "a b\n", separator="") == [["a", " ", "b"]]
    assert read("s.fa", ">a\nANC\n>empty\n>b\nG?\n") == [["A", "", "C"], [], ["G", ""]]
    assert read("s.fa", ">protein\nMNXL\n") == [["M", "N", "", "L"]]
    assert read("s.csv", "a,,b,\n,a,b,a\n") == [["a", "", "b"], ["", "a", "b", "a"]]
    numbers = markov_codes(40, 6)
    for top in [], [range(6)], [["id", *range(1, 7)]]:
        rows = [[k, *row][top[:1] != [["id", *range(1, 7)]] :] for k, row in enumerate(numbers)]
        assert read("s.csv", lines(top + rows)) == numbers.astype(str).tolist()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.csv", "Diary\n" + lines(WORDS), "row 1 may be a title"),
        ("s.csv", "sequence\n" + lines(DNA, ""), "a column for each position"),
        ("s.txt", "\n\n", "empty"),
        ("s.txt", lines([DAYS, *WORDS], "\t"), "line 1 may be a header"),
        ("s.txt", "ab\n".encode("utf-16"), "--encoding"),
    ],
    ids=range(5),
)
def test_a_file_in_doubt_is_refused(name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def fitted(name, content):
    Path(name).write_text(content)
    return tnexp("fit", name, "-o", "m.npz", "--sequences", "--model", "hmm", "--rank", 3)


def table(*args):
    return pd.read_csv(io.StringIO(tnexp(*args).stdout))


def test_a_table_through_all_commands():
    rows = [["id", *DAYS], ["=a", "fog", "fog", "", "fog"], *([k, *r] for k, r in enumerate(WORDS))]
    assert "correlation length" in fitted("s.csv", text := lines(rows, ";")).stdout
    model = library.load("m.npz")
    assert tnexp("impute", "m.npz", "s.csv").stdout == text.replace("fog;;", "fog;fog;")
    found = json.loads(tnexp("score", "m.npz", "s.csv", "--json", "--rows", "r.csv").stdout)
    scores = pd.read_csv("r.csv")
    np.testing.assert_allclose(scores["log_probability"][1:], model.score_samples(WORDS))
    assert scores["id"][0] == "'=a"
    assert found["nll_per_symbol"] * found["symbols"] == pytest.approx(found["nll"] * 91)
    assert table("predict", "m.npz", "s.csv")["next"][1:].tolist() == model.predict(WORDS).tolist()
    chances = table("query", "m.npz", "--prefix", "sun,fog")["probability"]
    np.testing.assert_allclose(chances, model.predict_proba([["sun", "fog"]]).iloc[0])
    assert table("states", "m.npz", "s.csv")["state"][4:].tolist() == [
        *np.hstack(model.states(WORDS))
    ]
    drawn = table("sample", "m.npz", "-n", 3, "--length", 30, "--prefix", "fog", "--seed", 1)
    assert drawn.to_numpy().tolist() == model.sample(3, 30, ["fog"], 1)
    assert "slowest mode" in tnexp("info", "m.npz", "--plot", "p.png", "--table", "s.csv").stdout
    assert Path("p.png").stat().st_size > 5000


def test_letter_case_is_noted_and_may_be_merged():
    assert "--merge-case" in fitted("s.csv", lines([*WORDS, ["SUN", "sun"]])).stderr
    tnexp("fit", "s.csv", "-o", "m.npz", "--sequences", "--rank", 2, "--merge-case")
    model = library.load("m.npz")
    assert model.alphabet_ == ["fog", "rain", "sun"]
    assert model.score([["Fog", "SUN"]]) == model.score([["fog", "sun"]])


def test_fasta_comes_back_as_it_was():
    text = ">one, two\r\naaNa\r\nGGnG\r\n" + "".join(f">{k}\n{s}\n" for k, s in enumerate(DNA))
    fitted("s.fasta", text)
    tnexp("impute", "m.npz", "s.fasta", "-o", "out.fasta")
    assert Path("out.fasta").read_bytes().decode() == text.replace("N", "A").replace("GGnG", "GGGG")
    assert (
        tnexp("sample", "m.npz", "-n", 1, "--length", 2, "--prefix", "ga").stdout
        == ">sample_1\nGA\n"
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (
            ["fit", "s.txt", "-o", "n.npz", "--sequences", "--topology", "tree"],
            "--topology does not",
        ),
        (["impute", "m.npz", "s.txt", "--draws", 2], "--draws does not go with sequences"),
        (["impute", "m.npz", "s.txt", "-o", "out.xlsx"], "written as it came"),
        (["query", "m.npz", "t3"], "has no columns"),
        (["sample", "m.npz", "--prefix", "snow"], "never seen 'snow'"),
        (["sample", "m.npz", "-o", "out.fasta"], "single letters"),
    ],
)
def test_what_does_not_apply_is_refused(args, message):
    fitted("s.txt", lines(WORDS, " "))
    assert message in tnexp(*args, status=2).stderr


@pytest.mark.parametrize(
    ("name", "array"), [("core", np.ones((3, 3, 1, 2))), ("end", -np.ones((3, 1, 1, 1)))]
)
def test_a_damaged_file_is_refused(name, array):
    fitted("s.txt", lines(WORDS, " "))
    np.savez("bad.npz", **dict(np.load("m.npz")) | {name: array})
    assert "damaged" in tnexp("info", "bad.npz", status=2).stderr
