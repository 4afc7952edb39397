"""Every estimator's methods, in seconds: on a small input, and with ten times as much of one thing.

Each model is fitted to the input that it then answers on.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tnexp
from benchmarks.tools import best_time, generated

SMALL = {"rows": 1000, "columns": 16, "labels": 3, "gaps": 0.03}
# An estimator, what it is fitted to, and its methods' arguments.
Cases = Iterator[tuple[Any, tuple, dict[str, tuple]]]


def on_labels(rows: int, columns: int, labels: int, gaps: float) -> Cases:
    table = generated(rows, columns, labels, gaps)
    each = dict.fromkeys(["score_samples", "impute"], (table,))
    asked = {"explain": (table,), "predict": (table, "q3"), "predict_proba": (table, "q3")}
    asked |= {"sample": (rows,), "marginal": (["q0", "q9"], {"q5": "a"}), "impute 5": (table, 5)}
    yield tnexp.DensityModel(), (table,), each | asked | {"probability": ({"q5": "a"},)}
    yield tnexp.DensityModel(topology="star"), (table,), {"states": (table,)}
    yield tnexp.SequenceModel(), (table,), each | {"predict": (table,), "sample": (rows,)}
    yield tnexp.SequenceModel("hmm"), (table,), {"states": (table,)}
    x = generated(rows, columns, labels)
    y = x.shift(axis=1).where(table != "")
    y[x.columns[0]] = x.iloc[:, 0]
    yield tnexp.SequenceTransducer(), (x, y), {"predict": (x,), "sample": (x,), "score": (x, y)}


def on_numbers(rows: int, columns: int, labels: int, gaps: float) -> Cases:
    """These take no gaps. The labels are classes."""
    rng = np.random.default_rng(0)
    x = rng.random((rows, columns))
    y = np.argmax((x - 0.5) ** 2 @ rng.normal(size=(columns, labels)), axis=1)
    if gaps == SMALL["gaps"]:
        for name in "MPS", "Tree", "StringBond", "Top", "Circuit":
            yield getattr(tnexp, f"{name}Classifier")(), (x, y), {"predict_proba": (x,)}
        yield tnexp.TreeFeatures(), (x,), {"transform": (x,)}


def timed(cases: Callable[..., Cases], size: dict, path: Path) -> Iterator[tuple[str, float]]:
    for model, data, methods in cases(**size):
        start = time.perf_counter()
        model.fit(*data)
        yield f"{model}.fit", time.perf_counter() - start
        for name, args in (methods | {"save": (path,)}).items():
            job = partial(getattr(model, name.split()[0]), *args)
            job()  # another family may have to compile
            yield f"{model}.{name}", best_time(job)
        yield f"{model}, load", best_time(partial(tnexp.load, path))


def main() -> pd.DataFrame:
    sizes = {"compiling": SMALL, "small": SMALL}
    sizes |= {f"{key} x10": SMALL | {key: 10 * value} for key, value in SMALL.items()}
    found: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, size in sizes.items():
            for cases in on_labels, on_numbers:
                found.setdefault(name, {}).update(timed(cases, size, Path(folder, "m.npz")))
            print(name, file=sys.stderr)
    return pd.DataFrame(found).drop(columns="compiling").rename_axis("what").reset_index()
