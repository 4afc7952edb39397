"""Commands for the experiments of experiments.yaml."""

import sys
from pathlib import Path

import click

from tnexp.cli import options
from tnexp.cli.options import say, show
from tnexp.errors import InputError, RunError, unknown

config_option = click.option(
    "--config",
    type=options.FILE,
    help="The experiments' file.  [default: ./experiments.yaml, else the installed copy]",
)


@click.command("list")
@config_option
@options.out
def list_experiments(config: Path | None, out: Path) -> None:
    """List the experiments, and how far each has got."""
    from tnexp.experiments import stages
    from tnexp.experiments.kinds import KINDS
    from tnexp.runner.config import Config

    experiments = Config(config, KINDS).experiments
    rows = [(name, stages.state(name, e, out), e.description) for name, e in experiments.items()]
    widths = [max((len(row[k]) for row in rows), default=0) for k in (0, 1)]
    for name, state, description in rows:
        click.echo(f"{name:{widths[0]}}  {state:{widths[1]}}  {description}".rstrip())


@click.command("fetch-data")
@click.argument("groups", nargs=-1, metavar="[GROUP]...")
@click.option(
    "--from",
    "mirror",
    metavar="DIR_OR_URL",
    help="A mirror that holds GROUP/FILE.  [default: $TNEXP_DATA_MIRROR, else each file's source]",
)
@options.out
def fetch_data(groups: tuple[str, ...], mirror: str | None, out: Path) -> None:
    """Put data in datasets/, verified.

    With no GROUP, the paper's six tables, which need no network.
    """
    from tnexp.data import downloads, registry

    folder = out / "datasets"
    files = [file for group in groups for file in downloads.files_of(group)]
    if not groups:
        for name in registry.TABLES:
            if aside := registry.install_table(name, folder):
                say(f"{name}.csv had been changed; that copy is now {aside}")
        say(f"verified in {folder}: {', '.join(registry.TABLES)}")
        say(f"groups to download by name: {', '.join(downloads.groups())}")
    absent = []
    for file in files:
        try:
            say(f"verified {downloads.fetch(file, folder, mirror)}")
        except downloads.Unavailable as error:
            absent.append(file)
            say(f"Error: {error}")
    if absent:
        raise RunError(f"{len(absent)} of {len(files)} files could not be fetched")


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@config_option
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a setting, with the value read as YAML: --set 'ranks=[2,4]'.",
)
@options.jobs
@click.option("--seed", type=options.SEED, metavar="N", help="Seed of the search.")
@options.out
@click.option("--force", is_flag=True, help="Recompute every cell, and overwrite the result.")
@options.scheduler
@click.option("--dry-run", is_flag=True, help="Only say how many cells are stored and would run.")
@click.option("--no-plot", is_flag=True, help="Leave the figures to `tnexp plot`.")
def run(
    names: tuple[str, ...], config: Path | None, overrides: tuple[str, ...], jobs: int | None,
    seed: int | None, out: Path, force: bool, scheduler: str | None, dry_run: bool, no_plot: bool,
) -> None:  # fmt: skip
    """Run experiments: write results/NAME.parquet, then plot.

    Each finished cell is kept, so a second run resumes.
    """
    from tnexp.experiments import stages
    from tnexp.experiments.kinds import KINDS
    from tnexp.runner.config import Config
    from tnexp.runner.execute import survey
    from tnexp.runner.store import Store

    settings = Config(config, KINDS)
    experiments = settings.select(names, [*overrides, *([] if seed is None else [f"seed={seed}"])])
    plans = {name: e.plan(out, fetch=not dry_run) for name, e in experiments.items()}
    if dry_run:
        for name, plan in plans.items():
            state = survey(plan.cells, Store(out), force)
            click.echo(
                f"{name}: {len(state.rows):,} cells stored, {len(state.pending):,} would run"
            )
        return
    complete = True
    with options.workers(jobs, scheduler) as workers:
        for name, experiment in experiments.items():
            whole = settings.experiments[name]
            done = stages.run(name, experiment, plans[name], out, workers, force, whole)
            complete &= done.complete
            if done.result and done.path:
                figures = [] if no_plot else stages.plot(done.path, out)
                say(f"wrote {', '.join(map(str, [done.path, *figures]))}")
                show(experiment.summary(done.result.frame))
    sys.exit(0 if complete else 1)


def _results(names: tuple[str, ...], out: Path) -> list[Path]:
    """The named result files, or all of them."""
    found = {path.stem: path for path in sorted((out / "results").glob("*.parquet"))}
    if not found:
        raise InputError(f"there is no result in {out / 'results'}; run an experiment first")
    for name in names:
        if name not in found:
            raise unknown("result", name, found)
    return [found[name] for name in names or found]


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.out
def plot(names: tuple[str, ...], out: Path) -> None:
    """Draw figures/NAME.png and .pdf from results; by default, all."""
    from tnexp.experiments import stages

    for path in _results(names, out):
        say(f"wrote {', '.join(map(str, stages.plot(path, out)))}")


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.out
def check(names: tuple[str, ...], out: Path) -> None:
    """Hold results against the paper and the recorded reference.

    Prints what differs, and then exits with status 1. Also writes results/claims.md, a verdict on
    each of the paper's claims.
    """
    from tnexp.experiments import claims, stages
    from tnexp.files import write_file

    passed = True
    for path in _results(names, out):
        findings = stages.check(path)
        faults, notes = findings.faults, findings.notes
        passed &= not faults
        click.echo(f"{path.stem}: {'FAILED' if faults else 'ok'}")
        for line in [*(f"differs: {fault}" for fault in faults), *notes]:
            click.echo(f"  {line}")
    if report := claims.report(out / "results"):
        write_file(path := out / "results" / "claims.md", report.encode())
        say(f"wrote {path}")
    sys.exit(0 if passed else 1)


COMMANDS = [list_experiments, fetch_data, run, plot, check]
