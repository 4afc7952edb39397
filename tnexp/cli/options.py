"""Options and output that several commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tnexp.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from tnexp.runner.workers import Workers

FILE = click.Path(path_type=Path, dir_okay=False)
SEED = click.IntRange(min=0)

out = click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    default=".",
    help="The folder that holds datasets/, results/ and figures/.  [default: .]",
)
jobs = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(min=1),
    metavar="N",
    help="Worker processes.  [default: all cores]",
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")


def say(*lines: str) -> None:
    """Messages go to standard error, so that standard output holds only data."""
    for line in lines:
        click.echo(line, err=True)


def show(table: "pd.DataFrame") -> None:
    click.echo(table.to_string(float_format="{:.3f}".format, na_rep="-"))


def workers(jobs: int | None, scheduler: str | None = None) -> "Workers":
    from tnexp.contraction.threads import core_count
    from tnexp.runner.workers import Pool, Workers

    if jobs and scheduler:
        raise InputError("--jobs counts local processes, so it does not go with --scheduler")
    if scheduler:
        from tnexp.runner.cluster import Cluster

        return Cluster(scheduler)
    jobs = jobs or core_count()
    return Workers() if jobs == 1 else Pool(jobs)


def check_output(path: Path | None, *inputs: Path) -> None:
    """Refuse, before any work, an output that would destroy an input or cannot be written."""
    if path is None:
        return
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input of this command; write to another file")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
        raise InputError(f"{path} cannot be written")
