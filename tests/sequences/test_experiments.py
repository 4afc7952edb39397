"""The three experiments on sequences, run small."""

from pathlib import Path

import pandas as pd
import pytest

from tnexp.experiments.tomita.work import GRAMMARS

from support import tnexp


@pytest.mark.parametrize(
    ("name", "settings", "rows"),
    [
        ("tomita", ["grammars=[4,5]", "lengths=[30]"], 2),
        ("correlation_length", ["models=[hmm]", "ranks=[2]"], 3),
        ("seq2seq", ["tasks=[rule110,rule153-noisy]", "test=1000"], 2),
    ],
)
def test_it_runs_is_drawn_and_passes_its_check(name, settings, rows):
    tnexp("run", name, "--jobs", 1, *(word for each in settings for word in ("--set", each)))
    assert len(pd.read_parquet(f"results/{name}.parquet")) == rows
    assert Path(f"figures/{name}.png").exists()
    assert f"{name}: ok" in tnexp("check", name).stdout


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        (3, ["100", "110", "0111", "1001100"], ["10", "1110", "100110", "1000"]),
        (4, ["00100"], ["10001"]),
        (5, ["0110"], ["01", "001"]),
        (6, ["000", "01", "11110"], ["00", "011"]),
        (7, ["0101", "10"], ["1010"]),
    ],
)
def test_the_grammars(grammar, good, bad):
    assert all(map(GRAMMARS[grammar], good))
    assert not any(map(GRAMMARS[grammar], bad))
