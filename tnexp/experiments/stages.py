"""The three stages of every experiment: run, plot and check. The last two need only its result."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tnexp.errors import InputError, RunError
from tnexp.experiments.base import Experiment, Findings, Plan
from tnexp.experiments.kinds import KINDS
from tnexp.runner.config import validated
from tnexp.runner.execute import execute, survey
from tnexp.runner.results import Result, make_result, read_result, write_result
from tnexp.runner.store import Store
from tnexp.runner.workers import Workers

_MEASURES = ["nll", "valid_nll", "test_nll", "kl", "train_error", "test_error"]


class Run(NamedTuple):
    """A run's result and its file, both None if no cell finished."""

    result: Result | None
    path: Path | None
    complete: bool


def result_path(out: Path, name: str) -> Path:
    return out / "results" / f"{name}.parquet"


def run(
    name: str, experiment: Experiment, plan: Plan, out: Path, workers: Workers,
    force: bool = False, whole: Experiment | None = None,
) -> Run:  # fmt: skip
    """Compute the plan's cells and write the result. `whole` is the experiment before overrides."""
    for note in plan.notes:
        print(note, file=sys.stderr)
    done = execute(plan.cells, Store(out), workers, name, experiment.warm_up, force)
    grid = experiment.grid()
    rows = [
        {**labels, **done.rows[cell.key], **experiment.extras(labels)}
        for labels, cell in zip(grid, plan.cells, strict=True)
        if cell.key in done.rows
    ]
    if done.failed:
        skipped = ", ".join(cell.name for cell in done.skipped[:3]) + ", ..." * (
            len(done.skipped) > 3
        )
        print(
            f"{name}: {len(done.failed)} cell(s) failed"
            + (
                f"; {len(done.skipped)} that start from them were skipped ({skipped})"
                if skipped
                else ""
            ),
            file=sys.stderr,
        )
    if not rows:
        return Run(None, None, False)
    result = make_result(
        rows, list(grid[0]), workers.describe(), experiment=name, data=plan.data,
        settings=experiment.model_dump(mode="json"),
        whole_settings=(whole or experiment).model_dump(mode="json"),
    )  # fmt: skip
    wanted = result_path(out, name)
    path = write_result(result, wanted, force)
    if path != wanted:
        print(f"{wanted} holds rows that this run lacks, so it stays as it is", file=sys.stderr)
    return Run(result, path, not done.failed)


def experiment_of(result: Result, key: str = "settings") -> Experiment:
    settings = result.meta[key]
    if settings["kind"] not in KINDS:
        raise InputError(f"this tnexp has no experiments of kind {settings['kind']!r}; upgrade it")
    return validated(KINDS[settings["kind"]], settings, "the result's settings")


def plot(path: Path, out: Path) -> list[Path]:
    """Draw the figures of the result at `path`. Returns the PNG files; each has a PDF beside it."""
    from tnexp.experiments.plots.style import save, styled

    result, written = read_result(path), []
    with styled():
        for ending, figure in experiment_of(result).figures(result).items():
            for suffix in (".pdf", ".png"):
                save(figure, target := out / "figures" / f"{path.stem}{ending}{suffix}")
            written.append(target)
    return written


def coverage(result: Result, experiment: Experiment) -> tuple[int, int]:
    """How many rows of the experiment's grid the result has, and how many there are."""
    grid = {tuple(labels.values()) for labels in experiment.grid()}
    return len(grid & result.identities()), len(grid)


def state(name: str, experiment: Experiment, out: Path) -> str:
    """A few words on how much of the experiment its result file and the store hold."""
    try:
        cells = experiment.plan(out, fetch=False).cells
        stored = survey(cells, Store(out)).rows
        count = sum(cell.key in stored for cell in cells)
    except (InputError, RunError):  # its data is not here, so nothing can be stored for it
        count = 0
    size, path = len(experiment.grid()), result_path(out, name)
    try:
        rows = coverage(read_result(path), experiment)[0] if path.exists() else None
        result = (
            "no result" if rows is None else "result whole" if rows == size else "result partial"
        )
    except InputError:
        result = "result damaged"
    return f"{count:,}/{size:,} cells stored, {result}"


def check(path: Path) -> Findings:
    """Judge a result on the grid that it records."""
    result = read_result(path)
    experiment, frame = experiment_of(result), result.frame
    findings = experiment.check(result)
    present, recorded = coverage(result, experiment)
    if present < recorded:
        findings.faults.append(f"{recorded - present:,} of its {recorded:,} rows are missing")
    if len(frame) > present:
        findings.faults.append(f"{len(frame) - present:,} rows are repeated or off its grid")
    measures = frame[[name for name in _MEASURES if name in frame]].to_numpy(float)
    if invalid := int((np.isnan(measures) | (measures < -1e-9)).any(axis=1).sum()):
        findings.faults.append(f"{invalid:,} rows hold a value that is negative or not a number")
    present, whole = coverage(result, experiment_of(result, "whole_settings"))
    if present < whole:
        findings.notes.append(
            f"this is only part of the experiment's grid: {present:,} of {whole:,} rows"
        )
    return findings
