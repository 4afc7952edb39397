"""Commands that ask questions of a fitted model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tnexp.cli import options, tables
from tnexp.cli.options import say

if TYPE_CHECKING:
    from tnexp.api.labelled import LabelledMixture
    from tnexp.api.sequences import LabelledChain

model_argument = click.argument("model", type=options.FILE)
given_option = click.option(
    "--given",
    multiple=True,
    metavar="CONDITION",
    help="COLUMN=VALUE, or with <, <=, > or >=. Repeatable; several values mean any of them.",
)
output_option = click.option(
    "-o", "--output", type=options.FILE, help="Write this .csv, .tsv, .parquet or .xlsx file."
)


prefix_option = click.option(
    "--prefix",
    multiple=True,
    metavar="SYMBOLS",
    help="For sequences: how they begin, as characters or with commas between the labels.",
)


def either_in(path: Path) -> LabelledMixture | LabelledChain:
    from tnexp.api.model_file import LabelledChain, LabelledMixture, load

    return load(path, LabelledMixture | LabelledChain)


def mixture_in(path: Path) -> LabelledMixture:
    from tnexp.api.model_file import LabelledMixture, load

    return load(path, LabelledMixture)


@click.command()
@model_argument
@click.option(
    "--plot",
    type=options.FILE,
    help="Draw the model's dependences between two columns or symbols, beside the data's.",
)
@click.option(
    "--table",
    type=options.FILE,
    help="The data to hold the model against.  [default: what it was fitted to]",
)
@tables.file_options
def info(model: Path, plot: Path | None, table: Path | None, **reading: Any) -> None:
    """Describe a model: its size, fit and columns, and the dependences that it has lost."""
    from tnexp.api import answers, description, model_file
    from tnexp.cli import sequences
    from tnexp.models import queries
    from tnexp.structure.dependence import mutual_information
    from tnexp.structure.pairs import Pairs

    options.check_output(plot, model)
    fitted = either_in(model) if plot or table else model_file.load(model)
    click.echo("\n".join(fitted.describe()))
    if isinstance(fitted, model_file.LabelledChain):
        sequences.info(fitted, plot, table, reading)
    if not isinstance(fitted, model_file.LabelledMixture):
        return
    codebook, density, data = fitted.codebook, fitted.density, fitted.pairs
    if table:
        data = Pairs.of(answers.rows_of(codebook, tables.read(table, reading, codebook), "missing"))
    if not data:
        say("this model file keeps no summary of its data; give --table to hold it against that")
    if not (plot or table or (data and queries.pairs_are_quick(density))):
        say(*["--plot also lists the dependences that the model has lost"] * bool(data))
        return
    chances = queries.pair_probabilities(density)
    maps = {
        "Model": data.in_model(chances) if data else mutual_information(chances, codebook.sizes)
    }
    if data:
        click.echo("\n".join(description.lost(data, maps["Model"], codebook.names)))
        maps["Data, beyond chance"] = data.beyond_chance
    if plot:
        from tnexp.plots.information import information_maps
        from tnexp.plots.style import save, styled

        with styled():
            order = fitted.order if density.is_chain else range(len(codebook.names))
            figure, notes = information_maps(maps, codebook.names, order)
            save(figure, plot)
        say(*notes, f"wrote {plot}")


@click.command()
@model_argument
@click.argument("columns", nargs=-1, metavar="COLUMN...")
@given_option
@prefix_option
@click.option("--table", type=options.FILE, help="Add this table's own shares, and its count.")
@output_option
@tables.file_options
def query(
    model: Path, columns: tuple[str, ...], given: tuple[str, ...], table: Path | None,
    prefix: tuple[str, ...], output: Path | None, **reading: Any,
) -> None:  # fmt: skip
    """Print the joint distribution of some columns, or that of a sequence's next symbol, as CSV."""
    from tnexp.api import answers
    from tnexp.cli import sequences
    from tnexp.data.writing import is_text, write_table

    options.check_output(output, model, *filter(None, [table]))
    if isinstance(fitted := either_in(model), sequences.LabelledChain):
        sequences.require_next(columns)
        return sequences.query(fitted, prefix, output)
    options.refuse(["prefix"], "a model of a table")
    raw = tables.read(table, reading, fitted.codebook) if table else None
    frame, probability = answers.marginal(fitted, columns, given, raw, is_text(output))
    write_table(frame, output)
    if given:
        say(f"probability of the condition: {probability:.6g}")


@click.command()
@model_argument
@click.option("-n", "count", type=int, default=10, show_default=True, help="How many rows.")
@given_option
@click.option(
    "--length", type=int, help="For sequences, with the prefix.  [default: the median in training]"
)
@prefix_option
@click.option("--seed", type=options.SEED, metavar="N", help="Makes the draw repeatable.")
@output_option
def sample(
    model: Path, count: int, given: tuple[str, ...], length: int | None, prefix: tuple[str, ...],
    seed: int | None, output: Path | None,
) -> None:  # fmt: skip
    """Print exact, independent samples: as CSV, or sequences in the form in which they came."""
    from tnexp.api import answers
    from tnexp.cli import sequences
    from tnexp.data.writing import is_text, write_table

    options.check_output(output, model)
    if isinstance(fitted := either_in(model), sequences.LabelledChain):
        return sequences.sample(fitted, count, length, prefix, seed, output)
    options.refuse(["length", "prefix"], "a model of a table")
    write_table(answers.sample(fitted, count, given, seed, is_text(output)), output)


@click.command()
@model_argument
@click.option(
    "--to",
    "form",
    required=True,
    type=click.Choice(["hmm", "qasm"]),
    help="hmm: an hmm or mps_pos as tables in .npz. qasm: a Born machine or LPS as OpenQASM 2.",
)
@click.option("-o", "--output", required=True, type=options.FILE, help="The file to write.")
def export(model: Path, form: str, output: Path) -> None:
    """Convert a model to an HMM or to a quantum circuit."""
    from tnexp.api.export import FORMATS
    from tnexp.files import require_ending, write_file

    options.check_output(output, model)
    require_ending(output, *{"hmm": [".npz"], "qasm": [".qasm", ".txt"]}[form])
    write_file(output, FORMATS[form](mixture_in(model)))
    say(f"wrote {output}")


COMMANDS = [info, query, sample, export]
