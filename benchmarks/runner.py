"""The runner: both figures beside the first release and on one job, and many trivial cells."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tools import ROOT, command, process
from tnexp.runner.cells import Cell, Outcome
from tnexp.runner.execute import execute
from tnexp.runner.store import Store
from tnexp.runner.workers import Pool

RELEASE = "8b3227b"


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


def released(folder: Path) -> Path:
    """The source of the first release."""
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def figure(name: str, jobs: int, out: Path, source: Path = ROOT) -> tuple[dict, pd.DataFrame]:
    timed = command(
        "run", name, "--jobs", jobs, "--no-plot", "--out", out, cwd=out.parent, source=source
    )
    frame = pd.read_parquet(out / "results" / f"{name}.parquet")
    outside = 1 - frame.pop("seconds").sum() / (jobs * timed["seconds"])
    return timed | {"share_outside_cells": outside}, frame


def main() -> pd.DataFrame:
    folder, results = Path("build/bench").absolute(), {}
    shutil.rmtree(folder, ignore_errors=True)
    old, few = released(folder / "released"), ["--set", "ranks=1", "--no-plot", "--force"]
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "cache")
    for what, source in ("released", old), ("compiling", ROOT), ("compiled", ROOT):
        timed = command("run", "mle_flare", *few, "--jobs", 1, cwd=folder, source=source)
        results[f"7 cells, {what}"] = timed
    for name in "fig4", "fig3":
        results[f"{name}, released, 2 jobs"] = figure(name, 2, folder / f"{name}_0", old)[0]
        results[f"{name}, 2 jobs"], shared = figure(name, 2, folder / f"{name}_2")
        results[f"{name}, 1 job"], alone = figure(name, 1, out := folder / f"{name}_1")
        if not alone.equals(shared):
            sys.exit(f"{name} differs between 1 and 2 jobs")
        results[f"{name}, all stored"] = command("run", name, "--no-plot", "--out", out, cwd=folder)
    for count in (10_000, 100_000):
        code = f"from benchmarks.runner import trivial; trivial({count})"
        results[f"{count} trivial cells"] = process(code, cwd=folder)
    return pd.DataFrame(results).T.rename_axis("what").reset_index()
