"""Commands that fit models to a user's own data."""

import sys
from pathlib import Path
from typing import Any

import click

from tnexp.cli import options, tables
from tnexp.cli.options import say, show
from tnexp.errors import InputError

seed_option = click.option(
    "--seed", type=options.SEED, default=0, metavar="N", help="Seed of the splits and the starts."
)
SHAPE = click.Choice(["chain", "tree", "star"], case_sensitive=False)


@click.command()
@click.argument("table", type=options.FILE)
@click.option("--models", default="", metavar="A,B", help="The families.  [default: all six]")
@click.option(
    "--ranks", default="1-8", show_default=True, metavar="RANKS", help="Such as 1-4,8,16."
)
@click.option(
    "--purification", default="2", show_default=True, metavar="SIZES", help="For the LPS."
)
@click.option("--topology", type=SHAPE, help="Only this one.  [default: all; with --models, chain]")
@seed_option
@options.jobs
@options.scheduler
@options.out
@tables.table_options
def compare(
    table: Path, models: str, ranks: str, purification: str, topology: str | None, seed: int,
    jobs: int | None, scheduler: str | None, out: Path, **reading: Any,
) -> None:  # fmt: skip
    """Find which model and rank suit a table.

    Fits chains, trees and latent classes at every rank to 64% of the rows, tunes them on 16%, and
    ranks them by their NLL on the last 20%, beside the mixture that `fit` makes, independent
    columns, a Chow-Liu tree and a Bayesian network. Saves the results, a plot, and the best chain
    (or network of --topology) fitted to all rows.
    """
    from tnexp.api import model_file
    from tnexp.api.description import title
    from tnexp.experiments import stages
    from tnexp.experiments.holdout import comparison

    names = [name.strip() for name in models.split(",") if name.strip()]
    experiment = comparison.experiment_for(table, names, ranks, purification, topology, seed)
    data = tables.load(table, reading)
    plan = experiment.plan_for(dict.fromkeys(experiment.sources(), data))
    with options.workers(jobs, scheduler) as workers:
        done = stages.run(comparison.result_name(table, out), experiment, plan, out, workers)
    if done.result and done.path:
        frame = done.result.frame
        show(comparison.ranking(experiment, data, frame, out))
        say(f"wrote {', '.join(map(str, [done.path, *stages.plot(done.path, out)]))}")
        if best := comparison.best_network(data, frame, shape := topology or "chain", out, seed):
            model_file.save(best, path := done.path.with_suffix(".npz"))
            say(f"wrote {path}: {title(best.density)}, the best {shape} on the validation rows")
    sys.exit(0 if done.complete else 1)


@click.command()
@click.argument("source", metavar="TABLE", type=options.FILE)
@click.option(
    "-o",
    "--output",
    required=True,
    type=options.FILE,
    metavar="MODEL",
    help="The model file to write.",
)
@click.option(
    "--model",
    metavar="NAME",
    help="hmm, mps_pos, bm_real, bm_complex, lps_real or lps_complex; for a tensor also mps_real.",
)
@click.option(
    "--topology",
    type=SHAPE,
    help="A star has latent classes.  [default: choose; with --model, --rank or --plain, chain]",
)
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="COLUMN",
    help="Fit above all to predict this column from the others. Repeatable.",
)
@click.option(
    "--sequences",
    "as_sequences",
    is_flag=True,
    help="Each row, line or FASTA record is a sequence of any length, and all share one core.",
)
@click.option("--rank", type=int, help="The largest bond size.")
@click.option("--purification", default=2, show_default=True, help="For an LPS.")
@click.option(
    "--plain", is_flag=True, help="The paper's setting: all rows, no smoothing, file order."
)
@click.option(
    "--effort", default=1.0, show_default=True, help="Scales the work spent on searching."
)
@seed_option
@options.jobs
@tables.table_options
def fit(
    source: Path, output: Path, model: str | None, topology: str | None, rank: int | None,
    purification: int, plain: bool, effort: float, seed: int, jobs: int | None,
    as_sequences: bool, **reading: Any,
) -> None:  # fmt: skip
    """Fit a model to a table or to sequences, or compress a .npy tensor.

    What you do not name is chosen on validation rows: the topology, the family, the rank, the
    smoothing and when to stop. Without --rank, the result is usually a mixture of several fits.
    """
    import numpy as np

    from tnexp.api import model_file
    from tnexp.api.fit import fit_table, fit_tensor
    from tnexp.files import require_ending
    from tnexp.fitting.settings import FitOptions

    del jobs  # the option itself has set the number of cores
    how = FitOptions(model, rank, purification, plain, seed, effort, topology)
    options.check_output(output, source)
    require_ending(output, ".npz")
    fitted: Any
    if as_sequences:
        from tnexp.cli import sequences

        fitted = sequences.fit(source, how, reading)
    elif source.suffix.lower() == ".npy":
        if reading["targets"]:
            raise InputError("a tensor has no columns; leave out --target")
        try:
            tensor = np.lib.format.open_memmap(source, "r")
        except (OSError, ValueError) as error:
            raise InputError(f"{source}: not a readable array of numbers ({error})") from None
        fitted = fit_tensor(tensor, how)
    elif plain:
        fitted = fit_table(tables.load(source, reading), how)
    else:
        table = tables.load(source, reading)
        with options.progress("fit") as progress:
            fitted = fit_table(table, how, progress)
    model_file.save(fitted, output)
    click.echo("\n".join(fitted.report()))
    say(f"wrote {output}")


COMMANDS = [compare, fit]
