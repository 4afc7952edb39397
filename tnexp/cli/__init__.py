"""The commands: parse, call, print. They import what they need late, so that --help is quick."""

import io
import sys
from typing import Any

import click

from tnexp import __version__
from tnexp.cli import experiments, fitting, options, rows, using
from tnexp.errors import InputError, RunError


class _Group(click.Group):
    """Turns expected failures into one line and an exit status, and keeps commands in order."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            message, status = str(error), 2
        except RunError as error:
            message, status = str(error), 1
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            message, status = f"{error.filename or 'output'}: {error.strerror or error}", 1
        except MemoryError:
            message, status = "out of memory", 1
        except KeyboardInterrupt:
            message, status = "interrupted", 130
        except options.Stopped as stop:
            message, status = "interrupted; finished work is kept", stop.status
        click.echo(f"Error: {message}", err=True)
        sys.exit(status)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="tnexp")
@click.pass_context
def main(context: click.Context) -> None:
    """Tensor-network models of discrete data.

    Reproduce Glasser et al. (NeurIPS 2019), run the same comparison on your own table, and use
    the fitted models.
    """
    options.limit_cores(context, None)
    # A pipe on Windows would get a code page that lacks μ and most users' labels.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


for _command in [*experiments.COMMANDS, *fitting.COMMANDS, *rows.COMMANDS, *using.COMMANDS]:
    main.add_command(_command)
