"""Files that a release wrote still open, with the answers that it gave (`released/write.py`)."""

import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from released.write import answers
from support import opened, tnexp

FOLDER = Path(__file__).with_name("released")


def each(pattern):
    paths = sorted(FOLDER.glob(f"*/{pattern}"))
    assert paths
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}/{path.stem}"
    )


def assert_same_but_for_numbers(now, then, path):
    """Where a bin's name was filled in, there is now a number within the range of the edges."""
    how = {"dtype": {"height": str, "floor": float}, "na_filter": False}
    now, then = (pd.read_csv(io.StringIO(text), **how) for text in (now, then))
    named = pd.to_numeric(then["height"], errors="coerce").isna()
    pd.testing.assert_frame_equal(
        now.assign(height=now["height"].mask(named)), then.assign(height=then["height"].mask(named))
    )
    edges = json.loads(str(np.load(path)["meta"]))["bins"]["height"]
    assert named.any()
    assert now["height"][named].astype(float).between(edges[0], edges[-1] + 0.011).all()


@each("*.npz")
def test_a_model_file_gives_the_same_answers(path):
    then, now = json.loads(path.with_name("answers.json").read_text())[path.name], answers(path)
    assert now.keys() == then.keys()
    for key, value in then.items():
        if isinstance(value, list):
            np.testing.assert_allclose(
                now[key], value, rtol=1e-5 if "classifier" in path.name else 1e-10
            )
        elif key == "info":  # it has since gained each column's kind, and the dependences
            assert re.sub("kinds and |(label|number); |clear dep.*\n", "", now[key]) == value
        elif key == "imputed":
            assert_same_but_for_numbers(now[key], value, path)
        else:
            assert now[key] == value


@each("average.npz")
def test_an_average_loads_as_a_mixture(path):
    count = json.loads(str(np.load(path)["meta"]))["members"]
    assert count > 1
    assert opened(path).weights == pytest.approx([1 / count] * count)


@each("*.parquet")
def test_a_result_is_plotted_and_checked(path):
    Path("results").mkdir()
    shutil.copy(path, "results")
    tnexp("plot")
    assert Path(f"figures/{path.stem}.png").exists()
    assert f"{path.stem}: ok" in tnexp("check").stdout
