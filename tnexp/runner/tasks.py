"""What runs on a worker. It gets everything that it needs, and writes nothing."""

import platform
import time
import traceback
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tnexp.contraction.threads import one_core
from tnexp.errors import RunError
from tnexp.runner.cells import Outcome, Work, generator, numerics


class Job(NamedTuple):
    """A cell without its ancestry."""

    key: str
    name: str
    work: Work
    seed: int
    parents: Sequence[str]


class Failure(NamedTuple):
    """Why a cell has no outcome: in one line, and in full."""

    reason: str
    details: str = ""


@cache
def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()} ({platform.machine()})"


def run_jobs(
    jobs: Sequence[Job], artifacts: Mapping[str, bytes], code: str
) -> dict[str, Outcome | Failure]:
    """Each job's outcome, or why it failed. A job whose parent has no artifact is left out."""
    if numerics()["hash"] != code:  # this worker started after an edit, so the keys would lie
        raise RunError("tnexp or its libraries changed during the run; start it again")
    artifacts = dict(artifacts)
    results: dict[str, Outcome | Failure] = {}
    with one_core():
        for job in jobs:
            if not all(parent in artifacts for parent in job.parents):
                continue
            start = time.perf_counter()
            try:
                outcome = job.work(
                    [artifacts[p] for p in job.parents], generator(job.seed, job.name)
                )
            except Exception as error:  # one cell's failure must not cost the others
                reason = f"{type(error).__name__}: {error}".splitlines()[0]
                results[job.key] = Failure(reason, traceback.format_exc())
                continue
            facts = {
                "seed": job.seed,
                "seconds": time.perf_counter() - start,
                "processor": processor(),
            }
            results[job.key] = outcome._replace(row={**outcome.row, **facts})
            artifacts[job.key] = outcome.artifact
    return results
