"""The experiments that need downloads, at a small size on generated data."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tnexp as library
from tnexp.experiments.born_images import work
from tnexp.experiments.image_classifier.work import pooled

from support import entropy, markov_codes, refusal, tnexp


def run(name, *settings):
    tnexp("run", name, "--jobs", 1, *(f"--set={setting}" for setting in settings))
    assert f"{name}: ok" in tnexp("check", name).stdout
    assert Path(f"figures/{name}.png").exists()
    return pd.read_parquet(f"results/{name}.parquet")


def test_debd_chooses_without_the_test_rows():
    def save(part, seed):
        np.savetxt(f"toy.{part}.data", codes := markov_codes(400, 6, 2, seed), "%d", ",")
        return codes

    test = [save(part, seed) for seed, part in enumerate(["train", "valid", "test"])][-1]
    (row,) = run("debd", "datasets=[toy]", "effort=0.05").itertuples()
    assert row.test_nll == pytest.approx(-library.load(row.model_file).score(test))
    assert row.test_nll < entropy(test) + 0.2
    save("test", 9)
    (again,) = run("debd", "datasets=[toy]", "effort=0.05").itertuples()
    assert (again.valid_nll, again.rank) == (row.valid_nll, row.rank)
    assert again.test_nll != row.test_nll


def test_born_machines_on_images():
    images = markov_codes(60, 36, 2)
    np.savez("toy.npz", data=images[:40], data_test=images[40:])
    frame = run("mnist_born", "datasets=[toy.npz]", "ranks=[2,6]", "sweeps={passes: 6, polish: 5}")
    assert (
        frame["nll"][0]
        < frame["nll"][1]
        == pytest.approx(-library.load(frame["model_file"][1]).score(images[:40]))
    )
    for original, completed in zip(
        *(frame[key][0].split() for key in ("originals", "completions")), strict=True
    ):
        assert original[18:] == completed[18:]
    assert set(frame["originals"]) == {" ".join("".join(map(str, i)) for i in images[40:50])}
    assert run("bars_stripes", "ranks=32")["nll"].item() == pytest.approx(np.log(30), abs=1e-3)


def test_an_image_that_the_model_rules_out_is_shown_all_the_same(monkeypatch):
    real = work.fit_by_sweeps

    def ruling_out(*args):
        fit = real(*args)
        fit.network.cores[-1][:, 1] = 0
        return fit

    monkeypatch.setattr(work, "fit_by_sweeps", ruling_out)
    images = markov_codes(40, 16, 2)
    images[:, -1] = np.arange(40) == 31  # only the second test image has this pixel
    np.savez("toy.npz", data=images[:30], data_test=images[30:])
    (row,) = run("mnist_born", "datasets=[toy.npz]", "ranks=1").itertuples()
    assert [image.startswith("4" * 8) for image in row.completions.split()[:3]] == [0, 1, 0]


@pytest.mark.parametrize("name", ["mnist_classifier", "fashion_classifier"])
def test_classifiers_on_images(name):
    rng = np.random.default_rng(0)
    Path("toy").mkdir()
    for part in ("train", "t10k"):
        labels, images = rng.integers(3, size=200), rng.integers(100, size=(200, 12, 4))
        images[np.arange(12) // 4 == labels[:, None]] += 150
        for kind, array in (("images-idx3", images), ("labels-idx1", labels)):
            head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            Path(f"toy/{part}-{kind}-ubyte.gz").write_bytes(
                gzip.compress(head + array.astype("u1").tobytes())
            )
    (row,) = run(name, "datasets=[toy]", "ranks=4").itertuples()
    assert (
        row.test_error == 1 - library.load(row.model_file).score(pooled(images, 2), labels) < 0.05
    )


def test_pooling_and_shifting():
    image = np.arange(16, dtype=np.uint8).reshape(1, 4, 4)
    assert pooled(image, 2).tolist() == [[2.5, 4.5, 10.5, 12.5]]
    assert pooled(image, 2, down=1).tolist() == [[0.25, 1.25, 6.5, 8.5]]


def test_an_unknown_data_set_gets_the_valid_names():
    assert "nltcs" in refusal("run", "debd", "--set", "datasets=[nltsc]")
