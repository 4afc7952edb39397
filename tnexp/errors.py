"""The two ways a command can fail on purpose."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any


class InputError(ValueError):
    """The user's input cannot be used. The message is one line that names the cause."""


class RunError(RuntimeError):
    """The input was fine, but the work could not be finished."""


def unknown(what: str, name: object, valid: Iterable[object]) -> InputError:
    """The error for a name that does not exist, listing those that do."""
    names = [repr(option) for option in valid]
    listed = ", ".join(names[:40]) + (f" and {len(names) - 40} more" if len(names) > 40 else "")
    return InputError(f"unknown {what} {name!r}; choose from {listed}")


def require_from(least: int, whole: bool = False, **settings: Any) -> None:
    """Refuse a setting that is below `least`, infinite, or with `whole` not a whole number."""
    for name, value in settings.items():
        fraction = whole and (not isinstance(value, Integral) or isinstance(value, bool))
        if fraction or not least <= value < math.inf:
            what = "a whole number, " * whole + f"{least} or more"
            raise InputError(f"{name} must be {what}, not {value!r}")


def require_share(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 <= value < 1:
            raise InputError(f"{name} must be 0 or more, and below 1, not {value!r}")


@contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Turn a failed import of an optional package into advice."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{what} needs {error.name}, which is optional; "
            f"in tnexp's source folder, run: pip install '.[{extra}]'"
        ) from None
