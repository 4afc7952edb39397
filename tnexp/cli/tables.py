"""The options that say how to read a table."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tnexp.cli.options import say
from tnexp.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from tnexp.data.table import Table


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


file_options = _together(
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether a row names the columns.  [default: find out]",
    ),
    click.option("--encoding", metavar="NAME", help="A text file's encoding.  [default: UTF-8]"),
    click.option(
        "--separator", metavar="CHAR", help="A text file's separator.  [default: find out]"
    ),
    click.option("--sheet", metavar="NAME", help="The sheet to read, if several hold data."),
)
table_options = _together(
    click.option("--columns", multiple=True, metavar="A,B", help="Use only these columns."),
    click.option("--drop", multiple=True, metavar="A,B", help="Leave these columns out."),
    click.option("--weight", metavar="COLUMN", help="A column of counts or weights for the rows."),
    click.option(
        "--missing",
        multiple=True,
        metavar="MARK",
        help="A label that means missing, such as NA. Repeatable.",
    ),
    click.option(
        "--merge-case", is_flag=True, help="Merge labels that differ only in letter case."
    ),
    click.option("--bins", default=8, show_default=True, help="Bins for a column of many numbers."),
    file_options,
)


def read(path: Path, options: dict[str, Any], known: Sequence[str] = ()) -> "pd.DataFrame":
    """The table as text, by the `file_options` among `options`."""
    from tnexp.data.reading import FileOptions, read_table

    separator = {"tab": "\t", r"\t": "\t"}.get(options["separator"], options["separator"])
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"--separator takes one character, or the word tab, not {separator!r}")
    how = FileOptions(options["header"], options["encoding"], separator, options["sheet"])
    frame, notes = read_table(path, how, known)
    say(*notes)
    return frame


def load(path: Path, options: dict[str, Any]) -> "Table":
    """The table ready for fitting, by `table_options`. Says what was read."""
    from tnexp.data.table import TableOptions, make_table

    frame = read(path, options)

    def names(values: Sequence[str]) -> list[str]:
        """A value is one column's name, which may hold commas, or else a list of names."""
        return [
            name for value in values for name in ([value] if value in frame else value.split(","))
        ]

    how = TableOptions(
        names(options["columns"]), names(options["drop"]), options["weight"],
        options["missing"], options["merge_case"], options["bins"],
    )  # fmt: skip
    table = make_table(frame, how)
    say(*table.summary())
    return table._replace(notes=[])
