"""Real processes, real signals, and a real Dask cluster on loopback."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

from tnexp.files import PACKAGE

from support import refusal, spawn, tnexp

resource = pytest.importorskip("resource", reason="these tests need POSIX signals")

CELLS = 120
CONFIG = """
sweep:
  kind: likelihood
  datasets: [flare, tumor, votes, spect]
  models: [hmm, mps_pos, bm_real, bm_complex, lps_real]
  ranks: 1-6
  search: {default: {starts: 1, kicks: 2, screen: 20, polish: 30}}
"""
RUN = ["run", "sweep", "--no-plot"]


def numbers(folder="."):
    return pd.read_parquet(Path(folder, "results/sweep.parquet")).drop(columns="seconds")


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    (out / "experiments.yaml").write_text(CONFIG)
    tnexp(*RUN, "--config", out / "experiments.yaml", "--out", out, "--jobs", 1)
    return numbers(out)


@pytest.fixture
def start(uninterrupted):
    """Starts the sweep as a process; whatever is left of it is killed afterwards."""
    Path("experiments.yaml").write_text(CONFIG)
    started = []

    def start(*args, **options):
        started.append(spawn(*RUN, *(args or ["--jobs", 2]), start_new_session=True, **options))
        return started[-1]

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def stored():
    return {path: path.stat().st_mtime_ns for path in Path("results/cells").glob("[!.]*")}


def wait_until(condition):
    """The limit only keeps a fault from hanging the tests."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def finish(process, status=0):
    output = process.communicate(timeout=180)[1]
    assert process.returncode == status, output
    assert "Traceback" not in output
    return output


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_twenty_kills_lose_only_the_work_in_flight(start, uninterrupted):
    rng = random.Random(0)
    for kill in range(20):
        before, process = stored(), start("--jobs", 2 if kill % 5 == 0 else 1)
        goal = len(before) + rng.randint(1, 2)
        wait_until(lambda goal=goal: len(stored()) >= goal)
        time.sleep(rng.random() / 200)
        workers = psutil.Process(process.pid).children()
        process.kill()
        output = finish(process, -signal.SIGKILL)
        wait_until(lambda workers=workers: all(map(is_gone, workers)))
        assert f"{len(before)} cells stored" in output
        assert before.items() <= stored().items()
    finish(start())
    assert numbers().equals(uninterrupted)


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c(start, uninterrupted, jobs):
    process = start("--jobs", jobs, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(stored)
    os.killpg(process.pid, signal.SIGINT)
    assert "finished work is kept" in finish(process, 130)
    assert 0 < len(stored()) < CELLS
    finish(start())
    assert numbers().equals(uninterrupted)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_sigterm_ends_with_one_line(start, uninterrupted, send):
    process = start()
    wait_until(stored)
    send(process.pid, signal.SIGTERM)
    output = finish(process, 143)
    assert output.endswith("Error: interrupted; finished work is kept\n")
    assert "warn" not in output.lower()
    finish(start())
    assert numbers().equals(uninterrupted)


def test_ctrl_c_in_fit_claims_nothing():
    tnexp("fetch-data")
    process = spawn(
        "fit", "datasets/biofam.csv", "-o", "m.npz", "--effort", 100,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )  # fmt: skip
    assert "rows" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert finish(process, 130).endswith("Error: interrupted\n")
    assert not Path("m.npz").exists()


def test_a_killed_worker_is_replaced(start, uninterrupted):
    process = start()
    wait_until(stored)
    next(
        c for c in psutil.Process(process.pid).children() if "spawn_main" in str(c.cmdline())
    ).kill()
    finish(process)
    assert numbers().equals(uninterrupted)


def test_a_disk_that_takes_no_more(start, uninterrupted):
    tnexp("fetch-data")
    full = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000)))
    assert re.search(r"Error: results/models/\w+.npz: File too large", finish(full, 1))
    assert stored()
    assert not list(Path("results").rglob("*.tmp"))
    finish(start())
    assert numbers().equals(uninterrupted)


def test_two_commands_share_a_folder(start, uninterrupted):
    for process in [
        start("--jobs", 1),
        start("--jobs", 1),
        start("--jobs", 1, "--set", "ranks=[2]"),
    ]:
        finish(process)
    assert numbers().equals(uninterrupted)
    assert len(stored()) == CELLS


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and a function that starts a worker in a folder of its own."""
    processes = []

    def dask(name, *args, **env):
        (folder := tmp_path / name).mkdir()
        command = [sys.executable, "-m", "dask", *args, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        processes.append(subprocess.Popen(command, cwd=folder, env=os.environ | env, **quiet))
        return processes[-1]

    def worker(name, *args, **env):
        from distributed import Client

        process = dask(
            name, "worker", address, "--name", name, "--nthreads", "1", "--no-nanny", *args, **env
        )
        with Client(address) as client:
            wait_until(
                lambda: (
                    name in [each["name"] for each in client.scheduler_info()["workers"].values()]
                )
            )
        return process

    try:
        file = tmp_path / "scheduler.json"
        dask("scheduler", "scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_until(lambda: file.exists() and file.read_text().strip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        yield address, worker, processes[0]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_whose_workers_come_and_go(start, uninterrupted, cluster):
    address, worker, _ = cluster
    first, second = worker("first"), worker("second")
    process = start("--scheduler", address)
    wait_until(lambda: len(stored()) > 5)
    first.kill()
    second.kill()
    worker("third")
    finish(process)
    assert numbers().equals(uninterrupted)
    assert not list(Path("first").iterdir())


@pytest.mark.parametrize("late", [False, True])
def test_a_worker_with_another_version_is_refused_by_name(start, cluster, tmp_path, late):
    address, worker, _ = cluster
    other = shutil.copytree(PACKAGE, tmp_path / "other" / "tnexp") / "__init__.py"
    other.write_text(re.sub('__version__ = ".*"', '__version__ = "0.0.1"', other.read_text()))
    if late:
        process = start("--scheduler", address)
        wait_until(lambda: "no workers yet" in process.stderr.readline())
    worker("stale", PYTHONPATH=str(tmp_path / "other"))
    process = process if late else start("--scheduler", address)
    assert re.search("worker stale .* has tnexp at 0.0.1", finish(process, 1))
    assert not stored()


OTHER_PYTHON = """
import os, cloudpickle.cloudpickle as cloudpickle, distributed.versions as versions
import tnexp.runner.cluster
tnexp.runner.cluster._PYTHON = "3.99"
versions.get_system_info = lambda real=versions.get_system_info: real() | {"python": "3.99.0"}
cloudpickle._make_function = lambda *_: os.abort()  # as another Python's bytecode would
"""


@pytest.mark.parametrize("late", [False, True])
def test_a_worker_on_another_python_is_refused_and_survives(start, cluster, tmp_path, late):
    address, worker, _ = cluster
    (preload := tmp_path / "other_python.py").write_text(OTHER_PYTHON)
    if late:
        process = start("--scheduler", address)
        wait_until(lambda: "no workers yet" in process.stderr.readline())
    other = worker("other", "--preload", str(preload))
    process = process if late else start("--scheduler", address)
    assert re.search("worker other .* has Python at 3.99, but this", finish(process, 1))
    assert (stored(), other.poll()) == ({}, None)


def test_a_lost_scheduler_ends_the_run(start, cluster):
    address, worker, scheduler = cluster
    worker("only")
    process = start(
        "--scheduler", address, env=os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    )
    wait_until(stored)
    scheduler.kill()
    assert "lost the scheduler" in finish(process, 1)


def test_jobs_do_not_go_with_a_scheduler(small):
    assert "--jobs" in refusal("run", "small", "--jobs", 2, "--scheduler", "tcp://127.0.0.1:1")


def test_freshly_compiled_code_gives_the_bits_of_cached_code(start, uninterrupted, tmp_path):
    finish(start("--jobs", 1, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}))
    assert numbers().equals(uninterrupted)
