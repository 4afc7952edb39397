"""Writing files so that none is ever seen half-written, and finding those that ship with tnexp."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tnexp.errors import InputError

PACKAGE = Path(__file__).parent

# Endings that tell other programs what a file holds.
_TELLING = {
    ".csv", ".tsv", ".tab", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".ods", ".sav", ".zsav",
    ".dta", ".gz", ".bz2", ".xz", ".zip", ".json", ".yaml", ".png", ".pdf", ".svg", ".npy", ".npz",
    ".qasm", ".txt",
}  # fmt: skip


def require_ending(path: Path, *fitting: str) -> None:
    """Refuse an ending that stands for another format than the one to be written."""
    if path.suffix.lower() in _TELLING - set(fitting):
        raise InputError(
            f"{path}: this is not a {path.suffix} file; let its name end in {fitting[0]}"
        )


def shipped(name: str) -> Path:
    """A file of the repository's top level: the wheel's copy of it, or in a checkout itself."""
    copies = PACKAGE / "shipped"
    return (copies if copies.is_dir() else PACKAGE.parent) / name


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write to a temporary name, and give it the real one only once it is whole and on disk."""
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("wb") as stream:
            yield stream
        return
    if path.is_symlink():
        path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as stream:
            if path.exists():  # a private file stays private
                shutil.copymode(path, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as stream:
        stream.write(content)
