"""The options that say how to read a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tnexp.cli.options import say
from tnexp.errors import InputError

if TYPE_CHECKING:
    from tnexp.data.cells import RawTable
    from tnexp.data.codebook import Codebook
    from tnexp.data.formats.header import FileOptions
    from tnexp.data.table import Table


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_LINES = click.IntRange(min=0)
file_options = _together(
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether a row names the columns.  [default: find out]",
    ),
    click.option(
        "--header-rows", type=click.IntRange(min=1), metavar="N", help="The header takes N rows."
    ),
    click.option("--skip-rows", type=_LINES, metavar="N", help="Lines to leave out at the top."),
    click.option("--skip-footer", type=_LINES, metavar="N", help="Lines to leave out at the end."),
    click.option("--encoding", metavar="NAME", help="A text file's encoding.  [default: UTF-8]"),
    click.option(
        "--separator", metavar="CHAR", help="A text file's separator.  [default: find out]"
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if in doubt."),
    click.option(
        "--day-first/--month-first", default=None, help="The order in dates, if in doubt."
    ),
    click.option("--sheet", metavar="NAME", help="The sheet to read, if several hold data."),
)
table_options = _together(
    click.option("--columns", multiple=True, metavar="A,B", help="Use only these columns."),
    click.option("--drop", multiple=True, metavar="A,B", help="Leave these columns out."),
    click.option(
        "--type",
        "types",
        multiple=True,
        metavar="COLUMN=KIND",
        help="label, ordinal, number or date, in place of what is inferred. Repeatable.",
    ),
    click.option("--weight", metavar="COLUMN", help="Each row's relative weight."),
    click.option("--counts", metavar="COLUMN", help="How many identical rows each stands for."),
    click.option(
        "--missing", multiple=True, metavar="A,B", help="Marks of a missing cell, such as NA."
    ),
    click.option(
        "--merge-case", is_flag=True, help="Merge labels that differ only in letter case."
    ),
    click.option(
        "--bins", type=int, help="Bins for a number or a date.  [default: √rows, from 12 to 64]"
    ),
    file_options,
)


def how_to_read(options: dict[str, Any], characters: bool = False) -> FileOptions:
    """The `file_options` among `options`. An empty separator may ask for single `characters`."""
    from tnexp.data.formats.header import FileOptions
    from tnexp.data.notation import Hints

    separator = {"tab": "\t", r"\t": "\t"}.get(options["separator"], options["separator"])
    if separator not in (None, "" if characters else None) and (
        len(separator) != 1 or separator in '"\r\n'
    ):
        raise InputError(f"--separator takes one character, or the word tab, not {separator!r}")
    hints = Hints(options["decimal"], options["day_first"])
    return FileOptions(
        options["header"], options["encoding"], separator, options["sheet"], options["skip_rows"],
        options["skip_footer"], options["header_rows"], hints,
    )  # fmt: skip


def read(
    path: Path, options: dict[str, Any], known: Codebook | None = None, whole: bool = False
) -> RawTable:
    """`known` is the model that will take the table."""
    from tnexp.data.reading import read_table

    how = how_to_read(options)
    how = replace(how, known=known.names, known_header=known.header) if known else how
    table = read_table(path, how, whole)
    say(*table.notes)
    return table


def load(path: Path, options: dict[str, Any]) -> Table:
    """The table ready for fitting, by `table_options`. Says what was read."""
    from tnexp.data.table import TableOptions, make_table

    raw, types = read(path, options), dict[str, str]()

    def names(values: Sequence[str]) -> list[str]:
        """A value is one column's name, which may hold commas, or else a list of names."""
        return [name for v in values for name in ([v] if raw.places(v) else v.split(","))]

    for pair in options["types"]:
        columns, equals, kind = pair.rpartition("=")
        if not equals:
            raise InputError(f"--type takes COLUMN=KIND, not {pair!r}")
        types |= dict.fromkeys(names([columns]), kind.strip().lower())
    how = TableOptions(
        names(options["columns"]), names(options["drop"]), options["weight"], options["counts"],
        options["missing"], options["merge_case"], options["bins"], types,
        names(options.get("targets", ())),
    )  # fmt: skip
    table = make_table(raw, how)
    say(*table.summary())
    return table._replace(notes=[])
