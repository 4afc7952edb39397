"""`make reference`: run each figure under its reference's seeds, and record the numbers."""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tnexp.errors import RunError
from tnexp.experiments import stages
from tnexp.experiments.compression import checks as fig3
from tnexp.experiments.kinds import KINDS
from tnexp.experiments.likelihood import checks as fig4
from tnexp.experiments.published import FOLDER
from tnexp.files import shipped, write_file
from tnexp.runner.config import CONFIG_FILE, Config
from tnexp.runner.workers import local_workers

RECORDS = {"fig4": (fig4.REFERENCE, fig4.values), "fig3": (fig3.REFERENCE, fig3.values)}


def record(out: Path, names: Sequence[str]) -> None:
    config = Config(shipped(CONFIG_FILE), KINDS)
    with closing(local_workers()) as workers:
        for name in names or RECORDS:
            (reference, values), runs = RECORDS[name], []
            for seed in reference.seeds:
                experiment = config.select([name], [f"seed={seed}"])[name]
                run = stages.run(f"{name}_{seed}", experiment, experiment.plan(out), out, workers)
                if run.result is None or not run.complete:
                    raise RunError(f"{name} failed with seed {seed}")
                runs.append(values(run.result))
            table = reference.record(runs).to_csv(index=False, lineterminator="\n")
            write_file(FOLDER / f"reference_{name}.csv", table.encode())


if __name__ == "__main__":
    record(Path(sys.argv[1]), sys.argv[2:])
