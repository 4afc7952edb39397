"""Write a file of each kind, and the answers to it, with the tnexp that is installed.

Run it once for each release that changes a format: `python write.py FOLDER`.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

import tnexp
from tnexp.cli import main

FAMILIES = ["hmm", "mps_pos", "bm_real", "bm_complex", "lps_real", "lps_complex"]
GRAPHS = ["independent", "chow_liu", "bayesnet"]
SEARCH = "search.default={starts: 1, kicks: 0, screen: 20, polish: 50}"
RESULTS = {
    "fig4": ["datasets=[flare]", "models=[hmm,bayesnet]", "ranks=1-2"],
    "fig3": ["instances=1", "models=[bm_real]", "ranks=1-2"],
    "generalization": ["datasets=[flare]", "models=[hmm,chow_liu]", "ranks=2", "splits=1"],
    "separations": ["witnesses=[B]", "ranks=1-2", SEARCH],
    "bars_stripes": ["ranks=[4]"],
    "debd": ["datasets=[toy]", "effort=0.02"],
    "mnist_classifier": ["datasets=[digits]", "ranks=[3]", "shifts=false"],
}


def command(*args):
    result = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def table(count=240):
    """Columns 0 and 2 belong together, and so do 1 and 3, so a fit gains by reordering them."""
    rng = np.random.default_rng(0)
    first, second = rng.integers(3, size=(2, count))
    noisy = np.where(rng.random(count) < 0.8, first, rng.integers(3, size=count))
    return pd.DataFrame(
        {
            "colour": np.array(["red", "grün", "NA"])[first],
            "floor": second,
            "size": np.array(["S", "M", "L"])[noisy],
            "height": np.round(second + 0.4 * rng.standard_normal(count), 2),
        }
    )


def with_gaps(frame):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < 0.25)


def answers(path):
    """What the documented commands and attributes say of a model file."""
    model = json.loads(str(np.load(path)["meta"]))["model"]
    found = {"info": command("info", path)}
    if model == "mps_classifier":
        numbers = table(12)[["floor", "height"]]
        return found | {"scores": tnexp.load(path).decision_function(numbers).tolist()}
    if model == "mps_real":
        return found | {"marginal": tnexp.load(path).marginal([0, 2])["probability"].tolist()}
    with_gaps(table(12)).to_csv("rows.csv", index=False)
    command("score", path, "rows.csv", "--rows", "scores.csv")
    found["scores"] = pd.read_csv("scores.csv")["log_probability"].tolist()
    if model in GRAPHS:
        return found
    fitted = tnexp.load(path)
    marginal = fitted.marginal(["size", "floor"], {"colour": "grün"})
    return found | {
        "labels": marginal.iloc[:, :2].to_json(),
        "marginal": marginal["probability"].tolist(),
        "imputed": command("impute", path, "rows.csv"),
        "attributes": repr([fitted.model_, fitted.rank_, fitted.columns_]),
        "shapes": repr([core.shape for core in fitted.cores_]),
    }


def write_models(folder):
    frame = table()
    for name in FAMILIES:
        tnexp.DensityModel(name, 3, effort=0.2, bins=4).fit(frame).save(folder / f"{name}.npz")
    tnexp.DensityModel("hmm", effort=0.1, bins=4).fit(frame).save(folder / "average.npz")
    for solver in "adam", "sweeps":
        model = tnexp.MPSClassifier(3, solver=solver).fit(frame[["floor", "height"]], frame["size"])
        model.save(folder / f"classifier_{solver}.npz")
    np.save("tensor.npy", np.random.default_rng(0).random((2, 3, 2)))
    command("fit", "tensor.npy", "-o", folder / "mps_real.npz", "--model", "mps_real", "--rank", 2)
    frame.to_csv("table.csv", index=False)
    command("compare", "table.csv", "--models", ",".join(GRAPHS), "--jobs", 1)
    for row in pd.read_parquet("results/compare_table.parquet").itertuples():
        shutil.copy(row.model_file, folder / f"{row.model}.npz")
    found = {path.name: answers(path) for path in sorted(folder.glob("*.npz"))}
    (folder / "answers.json").write_text(json.dumps(found) + "\n")


def write_results(folder):
    rng = np.random.default_rng(0)
    for part in "train", "valid", "test":
        np.savetxt(f"toy.{part}.data", rng.integers(2, size=(50, 4)), "%d", ",")
    Path("digits").mkdir()
    for part in "train", "t10k":
        labels = rng.integers(2, size=60, dtype=np.uint8)
        images = rng.integers(150, size=(60, 4, 4), dtype=np.uint8) + 100 * labels[:, None, None]
        for name, array in ("images-idx3", images), ("labels-idx1", labels):
            head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            Path(f"digits/{part}-{name}-ubyte").write_bytes(head + array.tobytes())
    for name, settings in RESULTS.items():
        command("run", name, "--jobs", 1, "--no-plot", *(f"--set={each}" for each in settings))
        shutil.copy(f"results/{name}.parquet", folder)


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_models(target)
        write_results(target)
