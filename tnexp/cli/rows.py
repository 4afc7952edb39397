"""Commands that say something of each row of a table."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tnexp.cli import options, tables
from tnexp.cli.options import say
from tnexp.cli.using import either_in, model_argument, output_option

if TYPE_CHECKING:
    from tnexp.api.labelled import Labelled, LabelledMixture
    from tnexp.data.cells import RawTable
    from tnexp.data.codebook import Codebook

table_argument = click.argument("table", type=options.FILE)
unseen_option = click.option(
    "--unseen",
    type=click.Choice(["error", "missing"]),
    default="error",
    show_default=True,
    help="What to do with a label that the model has never seen.",
)


def _read_all(path: Path, reading: dict[str, Any], fitted: LabelledMixture) -> RawTable:
    """For an answer about each row, so with those that are empty."""
    return tables.read(path, reading, fitted.codebook, whole=True)


def _row_names(table: RawTable, codebook: Codebook, text: bool) -> dict[str, Any]:
    """The table's id columns."""
    from tnexp.data.writing import converted

    return {table.names[k]: converted(table, k, None, text) for k in codebook.id_places(table)}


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
    """Print the NLL of a table or of sequences under a model, in nats per row.

    Columns are matched by name, and empty cells are summed out.
    """
    from tnexp.api import labelled, model_file
    from tnexp.cli import sequences
    from tnexp.data.writing import is_text

    options.check_output(per_row, model, table)
    is_text(per_row)
    fitted = model_file.load(model, labelled.Labelled | model_file.LabelledChain)
    if isinstance(fitted, sequences.LabelledChain):
        found = sequences.score(fitted, table, reading, unseen, per_row)
        words = "sequence and {nll_per_symbol:.6f} per symbol, on {rows:,} sequences"
    else:
        found, words = _score(fitted, table, reading, unseen, per_row), "row, on {rows:,} rows"
    # JSON has no word for infinity, but its readers take 1e999 for it.
    as_object = json.dumps(found).replace("Infinity", "1e999")
    click.echo(as_object if as_json else f"NLL {found['nll']:.6f} nats per {words.format(**found)}")


def _score(
    fitted: Labelled, table: Path, reading: dict[str, Any], unseen: str, per_row: Path | None
) -> dict[str, Any]:
    import pandas as pd

    from tnexp.api import answers, model_file, prediction
    from tnexp.data.writing import is_text, write_table

    codebook, text = fitted.codebook, is_text(per_row)
    rows = answers.rows_of(codebook, frame := tables.read(table, reading, codebook), unseen)
    logs = fitted.density.log_prob(rows.codes)
    for name, count in answers.outside_range(codebook, rows.codes).items():
        say(f"{name}: {count:,} value(s) lie outside the training range, and score as rare")
    if (impossible := logs == -math.inf).any():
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
    return {"nll": rows.nll(logs), "rows": len(logs)}


@click.command()
@model_argument
@table_argument
@click.argument("column", required=False)
@output_option
@unseen_option
@tables.file_options
def predict(
    model: Path, table: Path, column: str | None, output: Path | None, unseen: str, **reading: Any
) -> None:
    """Print a prediction of one column for each row, from the row's other cells, as CSV.

    A label comes with the probability of each, and a number with a central 90% interval. A
    model of sequences needs no COLUMN, and predicts each one's next symbol.
    """
    import pandas as pd

    from tnexp.api import answers, prediction
    from tnexp.cli import sequences
    from tnexp.data.writing import is_text, write_table

    options.check_output(output, model, table)
    text, fitted = is_text(output), either_in(model)
    if isinstance(fitted, sequences.LabelledChain):
        sequences.require_next([column] if column else [])
        return sequences.predict(fitted, table, reading, unseen, output)
    if column is None:
        raise click.UsageError("Missing argument 'COLUMN'.")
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
    from tnexp.cli import sequences
    from tnexp.data import writing
    from tnexp.data.cells import listed

    options.check_output(output, model, table)
    if isinstance(fitted := either_in(model), sequences.LabelledChain):
        return sequences.impute(fitted, table, reading, unseen, output)
    text = writing.is_text(output, table)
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
    """Print each row's probabilities of a star's hidden classes, as CSV.

    For an hmm of sequences, print each one's most probable path, with a line for each position.
    """
    from tnexp.api import answers
    from tnexp.cli import sequences
    from tnexp.data.writing import is_text, write_table

    options.check_output(output, model, table)
    is_text(output)
    if isinstance(fitted := either_in(model), sequences.LabelledChain):
        return sequences.states(fitted, table, reading, unseen, output)
    frame = answers.states(fitted, raw := tables.read(table, reading, fitted.codebook), unseen)
    frame.insert(0, "row", raw.index)
    write_table(frame, output)


COMMANDS = [score, predict, impute, states]
