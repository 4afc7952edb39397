"""`TTLinear`, and the experiments of all classifiers at a small size."""

import importlib.util
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from support import tnexp

HAS_TORCH = bool(os.environ.get("REQUIRE_POMEGRANATE") or importlib.util.find_spec("torch"))
needs_torch = pytest.mark.skipif(not HAS_TORCH, reason="PyTorch is optional")
if HAS_TORCH:
    import torch

    from tnexp.nn import TTLinear


@needs_torch
@pytest.mark.parametrize(("inputs", "outputs"), [(24, 36), (31, 7), (1, 1), (784, 10)])
def test_it_is_a_linear_layer_and_at_full_rank_the_dense_one(inputs, outputs):
    torch.manual_seed(0)
    dense, x = torch.nn.Linear(inputs, outputs).double(), torch.randn(2, 3, inputs).double()
    torch.testing.assert_close(TTLinear.from_linear(dense, rank=1000)(x), dense(x))
    layer = TTLinear(inputs, outputs, False, dtype=torch.float64, rank=3)
    torch.testing.assert_close(layer(x), x @ layer.weight.T)
    assert layer(x[0, 0]).shape == (outputs,)
    assert layer(x[:0]).shape == (0, 3, outputs)


@needs_torch
def test_a_low_rank_layer_is_recovered_and_starts_with_the_usual_variance():
    torch.manual_seed(0)
    layer, dense = TTLinear(784, 625, rank=5), torch.nn.Linear(784, 625)
    variances = [TTLinear(784, 625).weight.var().item() for _ in range(20)]
    assert np.mean(variances) == pytest.approx(dense.weight.var().item(), rel=0.15)
    dense.weight.data = layer.weight.detach()
    torch.testing.assert_close(TTLinear.from_linear(dense, 5).weight, dense.weight)


@needs_torch
def test_gradients_match_finite_differences():
    layer = TTLinear(12, 10, dtype=torch.float64, rank=2)
    names, x = [name for name, _ in layer.named_parameters()], torch.randn(3, 12).double()

    def call(x, *params):
        return torch.func.functional_call(layer, dict(zip(names, params, strict=True)), x)

    assert torch.autograd.gradcheck(call, (x.requires_grad_(), *layer.parameters()))


def write_digits():
    """scikit-learn's, enlarged to 28 × 28, in MNIST's format."""
    x, y = load_digits(return_X_y=True)
    images = np.pad((15 * x).reshape(-1, 8, 8).repeat(3, 1).repeat(3, 2), [(0, 0), (2, 2), (2, 2)])
    Path("digits").mkdir()
    for part, rows in ("train", slice(600)), ("t10k", slice(600, 700)):
        for name, array in ("images-idx3", images[rows]), ("labels-idx1", y[rows]):
            head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            Path(f"digits/{part}-{name}-ubyte").write_bytes(head + array.astype("u1").tobytes())


def run(name, figures, **settings):
    write_digits()
    sets = (
        word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")
    )
    tnexp("run", name, "--jobs", 1, *sets)
    assert f"{name}: ok" in tnexp("check", name).stdout
    assert {path.stem for path in Path("figures").glob("*.png")} == {
        name + each for each in figures
    }
    return pd.read_parquet(f"results/{name}.parquet")


@pytest.mark.parametrize(
    ("name", "figures", "changes"),
    [
        ("tree_features", ["", "_bonds"], {"top-tensor": {"rank": 16}, "top-mps": {"rank": 6}}),
        (
            "tree_classifier",
            ["", "_bonds", "_layers"],
            {"tree": {"rank": 12, "epochs": 40, "shift": 0}},
        ),
        (
            "string_bond",
            ["", "_feature_map"],
            {"snakes": {"rank": 6}, "convolution": {"channels": 4}},
        ),
        ("classifiers", [""], {"linear": {}, "kernel": {}, "mps": {}}),
        pytest.param("tt_layer", [""], {"dense": {}, "tt": {"epochs": 10}}, marks=needs_torch),
    ],
)
def test_the_experiments_on_images(name, figures, changes, monkeypatch):
    monkeypatch.setattr(
        "tnexp.supervised.validation.Linear.scores", lambda _, u, *__: np.zeros((len(u), 10))
    )
    variants = {key: {"settings": each} for key, each in changes.items()}
    frame = run(name, figures, datasets=["digits"], only=list(changes), variants=variants)
    assert len(frame) == len(changes)
    assert (frame["test_error"] < 0.25).all()


def test_the_circuit_experiment():
    frame = run(
        "circuit_classifier", [""], images="digits", pairs=["0v1", "4v9"], further=["refined"]
    )
    assert len(frame) == 8
    assert (frame["test_error"] < 0.15).all()


def test_the_generative_circuit():
    frame = run("circuit_born", [""], variants=["all"], layers=[2])
    assert frame["nll"][0] == pytest.approx(np.log(6), abs=0.01)
    assert sum(frame["probabilities"][0]) == pytest.approx(1)
