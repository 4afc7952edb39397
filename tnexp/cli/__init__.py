"""The commands: parse, call, print. They import what they need late, so that --help is quick."""

import os
import sys
from typing import Any

import click

from tnexp import __version__
from tnexp.cli import experiments, fitting, using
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
            message, status = "interrupted; finished work is kept", 130
        click.echo(f"Error: {message}", err=True)
        sys.exit(status)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="tnexp")
def main() -> None:
    """Tensor-network models of discrete data.

    Reproduce Glasser et al. (NeurIPS 2019), run the same comparison on your own table, and use
    the fitted models.
    """
    # tnexp spreads its own work over the cores; idle BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


for _command in [*experiments.COMMANDS, *fitting.COMMANDS, *using.COMMANDS]:
    main.add_command(_command)
