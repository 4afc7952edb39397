"""Files that a release wrote still open, with the answers that it gave (`released/write.py`)."""

import json
import shutil
from pathlib import Path

import numpy as np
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


@each("*.npz")
def test_a_model_file_gives_the_same_answers(path):
    then, now = json.loads(path.with_name("answers.json").read_text())[path.name], answers(path)
    assert now.keys() == then.keys()
    for key, value in then.items():
        if isinstance(value, list):
            np.testing.assert_allclose(
                now[key], value, rtol=1e-5 if "classifier" in path.name else 1e-10
            )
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
