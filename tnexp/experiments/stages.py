"""The three stages of every experiment: run, plot and check. The last two need only its result."""

import importlib
import sys
from pathlib import Path
from typing import Any, NamedTuple

from tnexp.errors import InputError, RunError
from tnexp.experiments.base import Experiment, Plan
from tnexp.experiments.checks import Findings, check_ranges
from tnexp.experiments.kinds import KINDS
from tnexp.runner.config import validated
from tnexp.runner.execute import execute, survey
from tnexp.runner.results import (
    Result,
    changed_code,
    changed_settings,
    make_result,
    read_result,
    write_result,
)
from tnexp.runner.store import Store
from tnexp.runner.workers import Workers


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
        names = ", ".join(
            [cell.name for cell in done.skipped[:3]] + ["..."] * bool(done.skipped[3:])
        )
        skipped = f"; {len(done.skipped)} that start from them were skipped ({names})" * bool(names)
        print(f"{name}: {len(done.failed)} cell(s) failed{skipped}", file=sys.stderr)
    if not rows:
        return Run(None, None, False)
    result = make_result(
        rows, list(grid[0]), workers.describe(), experiment=name, data=plan.data,
        ranges=plan.ranges, settings=experiment.model_dump(mode="json"),
        whole_settings=(whole or experiment).model_dump(mode="json"),
    )  # fmt: skip
    path, remark = write_result(result, result_path(out, name), force)
    if remark:
        print(remark, file=sys.stderr)
    return Run(result, path, not done.failed)


def experiment_of(result: Result, key: str = "settings") -> Experiment:
    settings = result.meta[key]
    if settings["kind"] not in KINDS:
        raise InputError(f"this tnexp has no experiments of kind {settings['kind']!r}; upgrade it")
    return validated(KINDS[settings["kind"]], settings, "the result's settings", stored=True)


def _beside(experiment: Experiment, module: str) -> Any:
    """A module of the experiment's own folder, loaded only now: matplotlib is slow to import."""
    return importlib.import_module(f"..{module}", type(experiment).__module__)


def plot(path: Path, out: Path) -> list[Path]:
    """Draw the figures of the result at `path`. Returns the PNG files; each has a PDF beside it."""
    from tnexp.plots.style import save, styled

    result, written = read_result(path), []
    with styled():
        for ending, figure in _beside(experiment_of(result), "plot").figures(result).items():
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
    except InputError, RunError:  # its data is not here, so nothing can be stored for it
        count = 0
    result = _result_state(result_path(out, name), experiment)
    return f"{count:,}/{len(experiment.grid()):,} cells stored, {result}"


def _result_state(path: Path, experiment: Experiment) -> str:
    if not path.exists():
        return "no result"
    try:
        result = read_result(path)
        # Read like today's, so that a key which has since been added is no difference.
        result.meta["settings"] = experiment_of(result).model_dump(mode="json")
    except InputError:
        return "result damaged"
    present, size = coverage(result, experiment)
    others = ["code"] * bool(changed_code(result))
    others += ["settings"] * bool(changed_settings(result, experiment.model_dump(mode="json")))
    origin = f", from other {' and '.join(others)}" * bool(others)
    return f"result {'whole' if present == size else 'partial'}{origin}"


def check(path: Path) -> Findings:
    """Judge a result on the grid that it records."""
    result = read_result(path)
    experiment, frame = experiment_of(result), result.frame
    findings = Findings()
    check_ranges(result, findings, experiment.may_be_infinite)
    _beside(experiment, "checks").check(result, findings)
    present, recorded = coverage(result, experiment)
    if present < recorded:
        findings.faults.append(f"{recorded - present:,} of its {recorded:,} rows are missing")
    if len(frame) > present:
        findings.faults.append(f"{len(frame) - present:,} rows are repeated or off its grid")
    present, whole = coverage(result, experiment_of(result, "whole_settings"))
    if present < whole:
        findings.notes.append(
            f"this is only part of the experiment's grid: {present:,} of {whole:,} rows"
        )
    if changes := changed_code(result):
        findings.notes.append(
            f"it was made by other code ({'; '.join(changes)}), so this says nothing about the "
            "code that is here; run it again"
        )
    return findings
