"""The runner: both figures on one and two jobs, its own cost, and many trivial cells."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tools import command, process
from tnexp.runner.cells import Cell, Outcome
from tnexp.runner.execute import execute
from tnexp.runner.store import Store
from tnexp.runner.workers import Pool


def nothing(_parents: Sequence[bytes], _rng: np.random.Generator) -> Outcome:
    return Outcome({"value": 0})


def trivial(count: int) -> None:
    """Chains of ten cells, each cell a task of its own."""
    cells: list[Cell] = []
    for k in range(count):
        cells.append(Cell(str(k), nothing, None, 0, cells[-1:] if k % 10 else ()))
    with closing(Pool(2)) as workers:
        if len(execute(cells, Store(Path(f"trivial{count}")), workers, "trivial").rows) < count:
            sys.exit("cells were lost")


def main() -> pd.DataFrame:
    results = []
    folder = Path("build/bench").absolute()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    warm_up = [
        "run",
        "fig4",
        "--set",
        "ranks=1",
        "--set",
        "datasets=flare",
        "--no-plot",
        "--force",
    ]
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "cache")
    for what in ("7 cells, compiling", "7 cells, compiled"):
        results.append({"what": what, **command(*warm_up, "--jobs", 1, cwd=folder)})
    for experiment in ("fig4", "fig3"):
        values = []
        for jobs in (1, 2):
            run = [
                "run",
                experiment,
                "--jobs",
                jobs,
                "--no-plot",
                "--out",
                out := f"{experiment}_{jobs}",
            ]
            timed = command(*run, cwd=folder)
            frame = pd.read_parquet(folder / out / "results" / f"{experiment}.parquet")
            outside = 1 - frame.pop("seconds").sum() / (jobs * timed["seconds"])
            results.append(
                {
                    "what": f"{experiment}, {jobs} job(s)",
                    **timed,
                    "share_outside_cells": outside,
                }
            )
            values.append(frame)
        if not values[0].equals(values[1]):
            sys.exit(f"{experiment} differs between 1 and 2 jobs")
        results.append({"what": f"{experiment}, all stored", **command(*run, cwd=folder)})
    for count in (10_000, 100_000):
        code = f"from benchmarks.runner import trivial; trivial({count})"
        results.append({"what": f"{count} trivial cells", **process(code, cwd=folder)})
    return pd.DataFrame(results)
