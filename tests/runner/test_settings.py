"""Values are read as they were written, or refused."""

import re
from pathlib import Path

import pytest

from tnexp.experiments.kinds import KINDS
from tnexp.runner.config import Config

from support import refusal


@pytest.mark.parametrize(
    ("name", "key", "text", "value"),
    [
        ("fig4", "ranks", "010", [10]),
        ("fig4", "ranks", "[08, 010-011, 2]", [2, 8, 10, 11]),
        ("fig4", "seed", "010", 10),
        ("fig4", "datasets", "[no, 2024-13-45, 1.10, 007]", ["no", "2024-13-45", "1.10", "007"]),
        ("fig4", "description", "12:30", "12:30"),
        ("fig4", "ladder", "null", None),
        ("fig3", "instances", "03", [0, 1, 2]),
        ("fig3", "instances", "[3]", [3]),
        ("generalization", "effort", "1e-1", 0.1),
        ("mnist_classifier", "shifts", "no", False),
        ("mnist_classifier", "shifts", "false", False),
    ],
)
def test_a_value_is_what_was_written(name, key, text, value):
    assert getattr(Config(None, KINDS).select([name], [f"{key}={text}"])[name], key) == value
    Path("experiments.yaml").write_text(f"a:\n  extends: {name}\n  {key}: {text}\n")
    assert getattr(Config(None, KINDS).experiments["a"], key) == value


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("ranks", "1:12", "'1:12' is not a whole number"),
        ("ranks", "yes", "'yes' is not a whole number"),
        ("ranks", "0x10", "'0x10' is not a whole number"),
        ("ranks", "2024-13-45", "'2024-13-45' is not a whole number"),
        ("ranks", "12-1", "does not rise"),
        ("ranks", "!!int 010", "tag"),
        ("seed", "no", "seed: .*integer.*'no'"),
        ("seed", "1:30", "seed: .*integer.*'1:30'"),
        ("seed", "2024-13-45", "seed: .*integer"),
        ("search", "{default: {kicks: on}}", "kicks: .*integer.*'on'"),
        ("ranks", "1-999999", "999,999 is past the limit of 10,000"),
        ("purification", "1-999999", "past the limit"),
        ("ladder", "1-999999", "past the limit"),
        ("instances", "99999999", "past the limit"),
        ("instances", "0-99999999999", "makes over 1,000,000 numbers"),
        ("instances", "0-99999", "combinations, and the limit is 1,000,000"),
    ],
)
def test_what_cannot_be_read_or_run_is_refused_by_run_and_by_list(key, text, message):
    assert re.search(message, refusal("run", "fig3", "--set", f"{key}={text}"))
    Path("experiments.yaml").write_text(f"a:\n  extends: fig3\n  {key}: {text}\n")
    assert re.search(message, refusal("list"))


def test_anchors_and_merges():
    Path("experiments.yaml").write_text("a: &a {extends: fig4, seed: 3}\nb: {<<: *a, ranks: 2}\n")
    merged = Config(None, KINDS).experiments["b"]
    assert (merged.seed, merged.ranks) == (3, [2])
