"""`make reference`: record the numbers that `tnexp check` holds results against.

They come from seeds other than the default, so a default run is a fair test of them.
"""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tnexp.contraction.threads import core_count
from tnexp.errors import RunError
from tnexp.experiments import compression_checks, likelihood_checks, stages
from tnexp.experiments.kinds import KINDS
from tnexp.experiments.published import FOLDER
from tnexp.files import shipped, write_file
from tnexp.runner.config import FILE, Config
from tnexp.runner.workers import Pool

RECORDS = {
    "fig4": (range(1, 7), likelihood_checks.reference_of),
    "fig3": (range(1, 3), compression_checks.reference_of),
}


def record(out: Path, names: Sequence[str]) -> None:
    config = Config(shipped(FILE), KINDS)
    with closing(Pool(core_count())) as workers:
        for name in names or RECORDS:
            (seeds, reference_of), frames = RECORDS[name], []
            for seed in seeds:
                experiment = config.select([name], [f"seed={seed}"])[name]
                run = stages.run(f"{name}_{seed}", experiment, experiment.plan(out), out, workers)
                if run.result is None or not run.complete:
                    raise RunError(f"{name} failed with seed {seed}")
                frames.append(run.result.frame)
            table = reference_of(frames).to_csv(index=False)
            write_file(FOLDER / f"reference_{name}.csv", table.encode())


if __name__ == "__main__":
    record(Path(sys.argv[1]), sys.argv[2:])
