"""The cores and the memory that this process may use, which may be less than the machine has."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _amount(text: str) -> float:
    """A limit. Anything but a whole number above 0, such as "max" or -1, sets none."""
    return int(text) if text.strip().isdecimal() and int(text) else math.inf


def _variable(name: str) -> float:
    """OpenMP's variables may list a number for each level of nesting; the first is ours."""
    return _amount(os.environ.get(name, "").partition(",")[0])


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, which bind it too.

    Version 1 has a tree for each controller, and version 2 a single tree with no name.
    """
    for line in _words(_MEMBERSHIP):
        controllers, _, place = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            group = Path(place.lstrip("/"))
            yield from (_CGROUPS / controllers / each for each in (group, *group.parents))


def _cpu_quotas() -> Iterator[float]:
    for group in _groups("cpu"):
        pair = _words(group / "cpu.max") or [
            word for name in ("quota", "period") for word in _words(group / f"cpu.cfs_{name}_us")
        ]
        if len(pair) == 2:
            yield _amount(pair[0]) / int(pair[1])


@cache
def usable_cores() -> int:
    """The least that the affinity, a container, Slurm and `OMP_NUM_THREADS` allow."""
    affinity = getattr(os, "sched_getaffinity", None)
    slurm = "SLURM_CPUS_PER_TASK" if "SLURM_CPUS_PER_TASK" in os.environ else "SLURM_CPUS_ON_NODE"
    present = len(affinity(0)) if affinity else os.cpu_count() or 1
    return math.ceil(min(present, _variable("OMP_NUM_THREADS"), _variable(slurm), *_cpu_quotas()))


@cache
def usable_memory() -> float:
    """In bytes: the least that the machine, a container and Slurm allow."""
    megabytes = min(
        _variable("SLURM_MEM_PER_NODE"),
        _variable("SLURM_MEM_PER_CPU") * _variable("SLURM_CPUS_ON_NODE"),
    )
    limits = [
        _amount(word)
        for group in _groups("memory")
        for name in ("memory.max", "memory.limit_in_bytes")
        for word in _words(group / name)
    ]
    return min(psutil.virtual_memory().total, megabytes * 2**20, *limits)
