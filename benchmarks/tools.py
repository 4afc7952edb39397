"""Generated tables, and timers."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from string import ascii_letters

import numpy as np
import pandas as pd

from tnexp.data.rows import Rows
from tnexp.data.writing import write_table

ROOT = Path(__file__).parents[1]


def generated(rows: int, columns: int, labels: int = 4, gaps: float = 0.0) -> pd.DataFrame:
    """Rows from three hidden classes, in which a cell often repeats the one before."""
    rng = np.random.default_rng(0)
    kinds, cells = rng.integers(3, size=rows), {}
    codes = np.zeros(rows, np.int8)
    for column in range(columns):
        limits = rng.dirichlet(np.ones(labels), 3).cumsum(axis=1)[:, :-1]
        fresh = (rng.random((rows, 1)) > limits[kinds]).sum(axis=1)
        codes = np.where(rng.random(rows) < 0.4, codes, fresh).astype(np.int8)
        shown = np.where(rng.random(rows) < gaps, labels, codes)
        cells[f"q{column}"] = pd.Categorical.from_codes(shown, [*ascii_letters[:labels], ""])
    return pd.DataFrame(cells)


def random_rows() -> Rows:
    """16,000 × 100 random bits, of which rows share little."""
    codes = np.random.default_rng(0).integers(2, size=(16_000, 100), dtype=np.int16)
    return Rows(codes, np.ones(len(codes)), (2,) * 100).distinct()


def generated_file(
    folder: Path, rows: int, columns: int, labels: int = 4, gaps: float = 0.0
) -> Path:
    path = folder / f"{rows}x{columns}x{labels}x{gaps}.csv"
    if not path.exists():
        write_table(generated(rows, columns, labels, gaps), path)
    return path


def best_time(job: Callable[[], object], seconds: float = 0.1) -> float:
    """The shortest of as many runs as fit in `seconds`, and of three at least."""
    times = list[float]()
    while sum(times) < seconds or len(times) < 3:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*args: object, cwd: Path, source: Path = ROOT) -> dict[str, float]:
    """Wall time and peak memory of `python ARGS` on the tnexp in `source`, start-up included."""
    # The peak is read inside the process: the kernel's own figure includes its parent's.
    report = "open('status', 'w').write(open('/proc/self/status').read())"
    code = f"import atexit; atexit.register(lambda: {report})\n{args[0]}"
    env = os.environ | {"PYTHONPATH": str(source)}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, args[1:])],
        cwd=cwd,
        env=env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr.decode())
    peak = (cwd / "status").read_text().split("VmHWM:")[1].split()[0]
    print(f"{seconds:.2f} s, {int(peak) // 1024} MB:", *args[1:], file=sys.stderr)
    return {"seconds": seconds, "peak_mb": int(peak) / 1024}


def command(*args: object, cwd: Path, source: Path = ROOT) -> dict[str, float]:
    return process("from tnexp.cli import main; main()", *args, cwd=cwd, source=source)
