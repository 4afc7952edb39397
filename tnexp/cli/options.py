"""Options and output that several commands share."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tnexp.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from tnexp.runner.workers import Workers


class _File(click.Path):
    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if str(value).endswith(("/", os.sep)):  # Path would drop the slash
            self.fail(f"{value!r} names a folder, and this takes a file.", param, ctx)
        return super().convert(value, param, ctx)


FILE = _File(path_type=Path, dir_okay=False)
SEED = click.IntRange(min=0)
# OpenMP's variable also binds Arrow and PyTorch, and Rayon's binds Qiskit.
_THREADS = ("OMP_NUM_THREADS", "RAYON_NUM_THREADS")
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def _use_jobs(context: click.Context, _: click.Parameter, jobs: int | None) -> int | None:
    if jobs:
        limit_cores(context, jobs)
        from tnexp.contraction.threads import using_cores

        context.with_resource(using_cores(jobs))
    return jobs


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
    callback=_use_jobs,
    help="The number of cores to use.  [default: all that this process may use]",
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")


def refuse(names: Iterable[str], subject: str) -> None:
    """Stop if the running command was given one of these options."""
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in names and context.params[str(option.name)] not in (None, (), False):
            raise InputError(f"{option.opts[-1]} does not go with {subject}")


def say(*lines: str) -> None:
    """Messages go to standard error, so that standard output holds only data."""
    for line in lines:
        click.echo(line, err=True)


def show(table: pd.DataFrame) -> None:
    for line in table.to_string(float_format="{:.3f}".format, na_rep="-").splitlines():
        click.echo(line.rstrip())


@contextmanager
def progress(title: str) -> Iterator[Callable[[float, float], None]]:
    """A function that takes the work done and all the work expected, and shows the time left."""
    from tnexp.progress import progress_bar

    def report(done: float, total: float) -> None:
        bar.total = total
        bar.update(max(0, done - bar.n))

    with progress_bar(title, 1) as bar:
        yield report
        bar.n = bar.total or 1


class Stopped(BaseException):
    """A signal has ended a command whose finished cells are on disk."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number


def _stop(number: int, _frame: object) -> None:
    raise Stopped(number)


@contextmanager
def workers(jobs: int | None, scheduler: str | None = None) -> Iterator[Workers]:
    """The workers, shut down in good order also after Ctrl-C or SIGTERM."""
    from tnexp.runner.workers import local_workers

    if jobs and scheduler:
        raise InputError("--jobs counts local processes, so it does not go with --scheduler")
    chosen: Workers
    if scheduler:
        from tnexp.runner.cluster import Cluster

        chosen = Cluster(scheduler)
    else:
        chosen = local_workers(jobs)
    previous = signal.signal(signal.SIGTERM, _stop)
    try:
        yield chosen
    except KeyboardInterrupt:
        raise Stopped(signal.SIGINT) from None
    finally:
        chosen.close()
        signal.signal(signal.SIGTERM, previous)


def limit_cores(context: click.Context, jobs: int | None) -> None:
    """Hold the command's libraries to its cores. They read these variables when they are loaded.

    tnexp spreads its own work over the cores, so BLAS gets one thread: idle ones would only spin.
    """
    from tnexp.machine import usable_cores

    cores = str(jobs or usable_cores())
    limits = dict.fromkeys(_THREADS, cores) | dict.fromkeys(_BLAS_THREADS, "1")
    before = {name: os.environ.get(name) for name in limits}

    def restore() -> None:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})

    context.call_on_close(restore)
    os.environ.update(limits)


def check_output(path: Path | None, *inputs: Path) -> None:
    """Refuse, before any work, an output that would destroy an input or cannot be written."""
    if path is None:
        return
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input of this command; write to another file")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
        raise InputError(f"{path} cannot be written")
