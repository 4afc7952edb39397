"""Time and memory of `fit` and `score` as the rows or the columns grow tenfold."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.tools import command, generated_file

SHAPES = ((1000, 1000), (100_000, 100), (1000, 10_000), (1_000_000, 100))


def main() -> pd.DataFrame:
    results = []
    with tempfile.TemporaryDirectory() as name:
        for rows, columns in SHAPES:
            table = generated_file(folder := Path(name), rows, columns, labels=2)
            lines = {
                "fit": ["fit", table, "-o", "m.npz"],
                "fit --plain": [
                    "fit",
                    table,
                    "-o",
                    "m.npz",
                    "--plain",
                    "--model",
                    "bm_real",
                    "--rank",
                    8,
                ],
                "score": ["score", "m.npz", table],
            }
            for what, args in lines.items():
                results.append(
                    {"what": what, "rows": rows, "columns": columns, **command(*args, cwd=folder)}
                )
    return pd.DataFrame(results).sort_values("what", kind="stable")
