"""Options and output that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    import pandas as pd

    from tnexp.runner.workers import Workers

FILE = click.Path(path_type=Path, dir_okay=False)

out = click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    default=".",
    help="The folder that holds datasets/, results/ and figures/.  [default: .]",
)
jobs = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Worker processes.  [default: all cores]",
)


def say(*lines: str) -> None:
    """Messages go to standard error, so that standard output holds only data."""
    for line in lines:
        click.echo(line, err=True)


def show(table: "pd.DataFrame") -> None:
    click.echo(table.to_string(float_format="{:.3f}".format, na_rep="-"))


def workers(jobs: int | None, scheduler: str | None = None) -> "Workers":
    from tnexp.contraction.threads import core_count
    from tnexp.runner.workers import Pool, Workers

    if scheduler:
        from tnexp.runner.cluster import Cluster

        return Cluster(scheduler)
    jobs = jobs or core_count()
    return Workers() if jobs == 1 else Pool(jobs)
