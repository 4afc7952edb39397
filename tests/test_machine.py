"""The limits of containers and batch jobs, and what can be simulated of other systems."""

import os
import threading
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from tnexp import machine
from tnexp.contraction import threads
from tnexp.fitting.smoothed import Recipe
from tnexp.runner import workers

from support import joint, markov_codes, opened, refusal, spawn, tnexp

GB = 2**30
VERSION_1 = "4:memory:/job\n2:cpu,cpuacct:/job\n0::/"


@pytest.fixture
def confine(tmp_path, monkeypatch):
    """Puts the process on a machine of 64 cores and 256 GB, under the given limits."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=256 * GB))
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "member")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    for name in [name for name in os.environ if name.startswith(("SLURM_", "OMP_"))]:
        monkeypatch.delenv(name)

    def confine(limits):
        for name, value in limits.items():
            if name.isupper():
                monkeypatch.setenv(name, str(value))
            else:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(f"{value}\n")
        machine.usable_cores.cache_clear()
        machine.usable_memory.cache_clear()

    yield confine
    confine({})


@pytest.mark.parametrize(
    ("limits", "cores", "memory"),
    [
        ({}, 64, 256),
        ({"member": "0::/", "cpu.max": "max 100000", "memory.max": "max"}, 64, 256),
        ({"member": "0::/", "cpu.max": "250000 100000", "memory.max": 4 * GB}, 3, 4),
        ({"member": "0::/a/b", "a/b/memory.max": "max", "a/memory.max": 8 * GB}, 64, 8),
        ({"member": "0::/a/b", "a/b/cpu.max": "900 100", "a/cpu.max": "50 100"}, 1, 256),
        (
            {
                "member": VERSION_1,
                "cpu,cpuacct/job/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/job/cpu.cfs_period_us": 100,
                "cpu,cpuacct/cpu.cfs_quota_us": 400,
                "cpu,cpuacct/cpu.cfs_period_us": 100,
                "memory/job/memory.limit_in_bytes": 2 * GB,
            },
            4,
            2,
        ),
        ({"SLURM_CPUS_PER_TASK": 6, "SLURM_CPUS_ON_NODE": 12, "SLURM_MEM_PER_CPU": 1024}, 6, 12),
        ({"SLURM_CPUS_ON_NODE": 12, "SLURM_MEM_PER_NODE": 3072}, 12, 3),
        ({"SLURM_MEM_PER_NODE": 0, "OMP_NUM_THREADS": "5,2"}, 5, 256),
        ({"OMP_NUM_THREADS": "many"}, 64, 256),
        ({"OMP_NUM_THREADS": 500}, 64, 256),
    ],
)
def test_the_tightest_limit_counts(confine, limits, cores, memory):
    confine(limits)
    assert (machine.usable_cores(), machine.usable_memory()) == (cores, memory * GB)


@pytest.mark.parametrize(
    ("limits", "jobs", "expected"),
    [
        ({"OMP_NUM_THREADS": 1}, None, "1 process"),
        ({"OMP_NUM_THREADS": 1}, 3, "3 processes"),
        ({"SLURM_CPUS_PER_TASK": 8}, None, "8 processes"),
        ({"SLURM_MEM_PER_NODE": 2048}, None, "5 processes"),
        ({"SLURM_MEM_PER_NODE": 300}, None, "1 process"),
    ],
)
def test_the_number_of_workers(confine, limits, jobs, expected):
    confine(limits)
    assert workers.local_workers(jobs).describe() == expected


def test_a_job_is_refused_by_the_containers_memory(confine):
    confine({"member": "0::/", "memory.max": 2 * GB})
    tnexp("fetch-data")
    command = ["fit", "datasets/votes.csv", "-o", "m.npz", "--model", "lps_complex", "--rank", 400]
    assert "the limit is 1.1 GB" in refusal(*command)


def test_fit_keeps_to_its_cores_and_gives_one_model(confine, monkeypatch):
    pd.DataFrame(markov_codes(100, 4), columns=list("abcd")).to_csv("t.csv", index=False)
    checkpoints, used, models = Recipe.checkpoints, set(), set()

    def watched(*args):
        for chain in checkpoints(*args):
            used.add((threading.get_ident(), os.environ["OMP_NUM_THREADS"]))
            yield chain

    monkeypatch.setattr(Recipe, "checkpoints", watched)
    for variable, options, cores in [(1, [], 1), (8, ["--jobs", 1], 1), (1, ["--jobs", 3], 3)]:
        confine({"OMP_NUM_THREADS": variable})
        used.clear()
        tnexp("fit", "t.csv", "-o", "m.npz", "--effort", 0.1, *options)
        helpers = {thread for thread, _ in used} - {threading.get_ident()}
        assert (1 < len(helpers) <= 3) if cores > 1 else len(helpers) <= 1
        assert {told for _, told in used} == {str(cores)}
        assert os.environ["OMP_NUM_THREADS"] == str(variable)
        models.add(joint(opened()).tobytes())
    assert len(models) == 1


def test_a_run_without_what_windows_lacks(small, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, signal\n"
        "for name in 'pthread_sigmask SIG_BLOCK SIG_UNBLOCK SIG_SETMASK SIGHUP'.split():\n"
        "    vars(signal).pop(name, None)\n"
        "vars(os).pop('sched_getaffinity', None)\n"
    )
    Path("μ.csv").write_text("a,b\nx,x\nx,y\ny,y\n")
    env = os.environ | {"PYTHONPATH": str(tmp_path), "PYTHONIOENCODING": "cp1252"}
    process = spawn("run", "small", "--set", "datasets=[μ.csv]", "--jobs", 2, "--no-plot", env=env)
    output, messages = process.communicate()
    assert process.returncode == 0, messages
    assert "μ" in output


def test_windows_gets_at_most_61_workers(monkeypatch):
    monkeypatch.setattr(workers, "sys", SimpleNamespace(platform="win32"))
    assert workers.local_workers(128).describe() == "61 processes"


def test_accelerate_is_serial_in_every_thread_that_works(monkeypatch):
    setting = threading.local()
    library = SimpleNamespace(
        BLASGetThreading=lambda: getattr(setting, "value", 0),
        BLASSetThreading=lambda value: setattr(setting, "value", value),
    )
    monkeypatch.setattr(threads, "_accelerate", lambda: library)
    for context in threads.serial_blas, threads.one_core:
        with context():
            assert library.BLASGetThreading() == 1
    with threads.using_cores(7):  # a pool of its own, whose threads start now
        assert threads.spread(lambda _: library.BLASGetThreading(), range(9)) == [1] * 9
    assert library.BLASGetThreading() == 0
