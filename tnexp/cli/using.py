"""Commands that ask questions of a fitted model."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tnexp.cli import options, tables
from tnexp.cli.options import say

if TYPE_CHECKING:
    from tnexp.api.labelled import LabelledMixture
    from tnexp.data.cells import RawTable
    from tnexp.data.codebook import Codebook

model_argument = click.argument("model", type=options.FILE)
table_argument = click.argument("table", type=options.FILE)
given_option = click.option(
    "--given",
    multiple=True,
    metavar="CONDITION",
    help="COLUMN=VALUE, or with <, <=, > or >=. Repeatable; several values mean any of them.",
)
unseen_option = click.option(
    "--unseen",
    type=click.Choice(["error", "missing"]),
    default="error",
    show_default=True,
    help="What to do with a label that the model has never seen.",
)
output_option = click.option(
    "-o", "--output", type=options.FILE, help="Write this .csv, .tsv, .parquet or .xlsx file."
)


def _mixture(path: Path) -> "LabelledMixture":
    from tnexp.api.model_file import LabelledMixture, load

    return load(path, LabelledMixture)


def _read_all(path: Path, reading: dict[str, Any], fitted: "LabelledMixture") -> "RawTable":
    """For an answer about each row, so with those that are empty."""
    return tables.read(path, reading, fitted.codebook, whole=True)


def _row_names(table: "RawTable", codebook: "Codebook", text: bool) -> dict[str, Any]:
    """The table's id columns."""
    from tnexp.data.writing import converted

    return {table.names[k]: converted(table, k, None, text) for k in codebook.id_places(table)}


@click.command()
@model_argument
@click.option(
    "--plot",
    type=options.FILE,
    help="Draw the model's pairwise mutual information beside the data's.",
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
    from tnexp.models import queries
    from tnexp.structure.dependence import mutual_information
    from tnexp.structure.pairs import Pairs

    options.check_output(plot, model)
    fitted = _mixture(model) if plot or table else model_file.load(model)
    click.echo("\n".join(fitted.describe()))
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
@table_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with nll and rows.")
@click.option(
    "--rows",
    "per_row",
    type=options.FILE,
    help="Write each row's log-probability and most surprising cell to this file.",
)
@unseen_option
@tables.file_options
def score(
    model: Path, table: Path, as_json: bool, per_row: Path | None, unseen: str, **reading: Any
) -> None:
    """Print a table's NLL under a model, in nats per row.

    Columns are matched by name, and empty cells are summed out.
    """
    import pandas as pd

    from tnexp.api import answers, model_file, prediction
    from tnexp.api.labelled import Labelled
    from tnexp.data.writing import is_text, write_table

    options.check_output(per_row, model, table)
    text = is_text(per_row)
    fitted = model_file.load(model, Labelled)
    codebook = fitted.codebook
    rows = answers.rows_of(codebook, frame := tables.read(table, reading, codebook), unseen)
    logs = fitted.density.log_prob(rows.codes)
    nll, impossible = rows.nll(logs), logs == -math.inf
    for name, count in answers.outside_range(codebook, rows.codes).items():
        say(f"{name}: {count:,} value(s) lie outside the training range, and score as rare")
    if impossible.any():
        say(
            f"{impossible.sum():,} row(s) have probability 0, "
            f"the first in row {frame.index[impossible][0]}"
        )
    if per_row:
        found = pd.DataFrame({"row": frame.index, "log_probability": logs})
        found = answers.beside(found, _row_names(frame, codebook, text))
        if isinstance(fitted, model_file.LabelledMixture):
            found = answers.beside(found, prediction.explain(fitted, frame, unseen, text))
        write_table(found, per_row)
    # JSON has no word for infinity, but its readers take 1e999 for it.
    as_object = json.dumps({"nll": nll, "rows": len(logs)}).replace("Infinity", "1e999")
    click.echo(as_object if as_json else f"NLL {nll:.6f} nats per row, on {len(logs):,} rows")


@click.command()
@model_argument
@click.argument("columns", nargs=-1, required=True, metavar="COLUMN...")
@given_option
@click.option("--table", type=options.FILE, help="Add this table's own shares, and its count.")
@output_option
@tables.file_options
def query(
    model: Path, columns: tuple[str, ...], given: tuple[str, ...], table: Path | None,
    output: Path | None, **reading: Any,
) -> None:  # fmt: skip
    """Print the joint distribution of some columns, as CSV."""
    from tnexp.api import answers
    from tnexp.data.writing import is_text, write_table

    options.check_output(output, model, *filter(None, [table]))
    fitted = _mixture(model)
    raw = tables.read(table, reading, fitted.codebook) if table else None
    write_table(answers.marginal(fitted, columns, given, raw, is_text(output)), output)
    if given:
        say(f"probability of the condition: {answers.probability(fitted, given):.6g}")


@click.command()
@model_argument
@click.option("-n", "count", type=int, default=10, show_default=True, help="How many rows.")
@given_option
@click.option("--seed", type=options.SEED, metavar="N", help="Makes the draw repeatable.")
@output_option
def sample(
    model: Path, count: int, given: tuple[str, ...], seed: int | None, output: Path | None
) -> None:
    """Print exact, independent samples, as CSV."""
    from tnexp.api import answers
    from tnexp.data.writing import is_text, write_table

    options.check_output(output, model)
    fitted = _mixture(model)
    write_table(answers.sample(fitted, count, given, seed, is_text(output)), output)


@click.command()
@model_argument
@table_argument
@click.argument("column")
@output_option
@unseen_option
@tables.file_options
def predict(
    model: Path, table: Path, column: str, output: Path | None, unseen: str, **reading: Any
) -> None:
    """Print a prediction of one column for each row, from the row's other cells, as CSV.

    A label comes with the probability of each, and a number with a central 90% interval.
    """
    import pandas as pd

    from tnexp.api import answers, prediction
    from tnexp.data.writing import is_text, write_table

    options.check_output(output, model, table)
    text, fitted = is_text(output), _mixture(model)
    found = prediction.predict(fitted, raw := _read_all(table, reading, fitted), column, unseen)
    say(*found.notes)
    own = _row_names(raw, fitted.codebook, text) | {found.matched.column.name: found.values(text)}
    frame = answers.beside(pd.DataFrame(own), found.details(text))
    frame.insert(0, answers.free_name("row", frame), raw.index)
    write_table(frame, output)


@click.command()
@model_argument
@table_argument
@click.option(
    "--draws",
    type=click.IntRange(min=1),
    metavar="M",
    help="Multiple imputation: print M copies whose gaps are drawn, after a column `draw`.",
)
@click.option("--seed", type=options.SEED, metavar="N", help="Makes the draws repeatable.")
@output_option
@unseen_option
@tables.file_options
def impute(
    model: Path, table: Path, draws: int | None, seed: int | None, output: Path | None, unseen: str,
    **reading: Any,
) -> None:  # fmt: skip
    """Print a table with its empty cells filled, and nothing else changed.

    Given the known cells of its row, each gets its most probable label, or the mean of its number.
    A column of the model's that the table lacks is added.
    """
    from tnexp.api import imputation
    from tnexp.data import writing
    from tnexp.data.cells import listed

    options.check_output(output, model, table)
    text, fitted = writing.is_text(output, table), _mixture(model)
    raw = fitted.codebook.filled_out(_read_all(table, reading, fitted))
    say(*[f"added, since the table lacks it: {listed(raw.added)}"] * bool(raw.added))
    spelt = text or bool(raw.separator)
    if draws is None:
        writing.write_filled(raw, imputation.fillings(fitted, raw, unseen, spelt), table, output)
    else:
        each = imputation.drawn_fillings(fitted, raw, unseen, draws, seed, spelt)
        copies = list(writing.filled_frames(raw, each, text))
        writing.write_copies(imputation.stacked(copies), raw, table, output)


@click.command()
@model_argument
@table_argument
@output_option
@unseen_option
@tables.file_options
def states(model: Path, table: Path, output: Path | None, unseen: str, **reading: Any) -> None:
    """Print each row's probabilities of a star's hidden classes, as CSV."""
    from tnexp.api import answers
    from tnexp.data.writing import is_text, write_table

    options.check_output(output, model, table)
    is_text(output)
    fitted = _mixture(model)
    frame = answers.states(fitted, raw := tables.read(table, reading, fitted.codebook), unseen)
    frame.insert(0, "row", raw.index)
    write_table(frame, output)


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
    write_file(output, FORMATS[form](_mixture(model)))
    say(f"wrote {output}")


COMMANDS = [info, score, query, sample, predict, impute, states, export]
