"""The paper's six tables, which ship with the package."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from tnexp.data.codebook import Codebook
from tnexp.data.column import LABEL, Column
from tnexp.data.formats.header import FileOptions
from tnexp.data.reading import read_table
from tnexp.data.table import Table, TableOptions, make_table
from tnexp.errors import InputError, RunError
from tnexp.files import shipped, write_file


class Shipped(NamedTuple):
    title: str
    sha256: str


TABLES = {
    "biofam": Shipped("biofam", "232b17ca39e4be23dd8c5cf3394db7eee84fa1777b7e35d27a1460da57d894ad"),
    "lymphography": Shipped(
        "Lymphography", "45bcc16f48f04f8884242dcbe91f50259e62aa267562235f0a0dddb384abf5bf"
    ),
    "spect": Shipped(
        "SPECT Heart", "5947f5cad09f7b75d898aec633e46058022b6b02f5b1af653ec80a5828980c76"
    ),
    "votes": Shipped(
        "Congressional Voting Records",
        "403595ecfde59868dc519759c05cd81ffcd9a9e5c96eac14c40f517c52437419",
    ),
    "tumor": Shipped(
        "Primary Tumor", "b5ccf1c456983f03ab27e0366b15c072f69ca5ea9a6be342cbaa41c118aaec91"
    ),
    "flare": Shipped(
        "Solar Flare", "8e5b3476765349f0422fcad8557068ab7839da52f2199903f547a0eb63bf8be8"
    ),
}


def _is_intact(name: str, path: Path) -> bool:
    return hashlib.sha256(path.read_bytes()).hexdigest() == TABLES[name].sha256


def original(name: str) -> Path:
    """The package's own copy of a table, verified."""
    path = shipped(f"datasets/{name}.csv")
    if not path.exists() or not _is_intact(name, path):
        raise RunError(f"{path} is missing or changed; restore it, or install tnexp again")
    return path


def install_table(name: str, folder: Path) -> Path | None:
    """Put the verified table in `folder`. An edited copy is moved aside, to the path returned."""
    path, content, aside = folder / f"{name}.csv", original(name).read_bytes(), None
    if path.exists():
        if _is_intact(name, path):
            return None
        aside = folder / f"{name}-edited-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.csv"
        path.replace(aside)
    write_file(path, content)
    return aside


def require_dataset(dataset: str) -> None:
    if dataset not in TABLES and not Path(dataset).is_file():
        raise InputError(f"{dataset!r} is neither a file nor one of {', '.join(TABLES)}")


def load_dataset(dataset: str, folder: Path | None = None, fetch: bool = False) -> Table:
    """A table by path or by name. A copy in `folder` comes first; `fetch` puts one there."""
    require_dataset(dataset)
    if dataset not in TABLES:
        table = make_table(raw := read_table(Path(dataset)))
        return table._replace(notes=raw.notes + table.summary())
    if folder is None or not (path := folder / f"{dataset}.csv").exists():
        path = original(dataset)
        if folder is not None and fetch:
            install_table(dataset, folder)
    notes = (
        [] if _is_intact(dataset, path) else [f"{path} is not the paper's table; using it as it is"]
    )
    # The paper takes every column for labels.
    raw = read_table(path, FileOptions(header=True, header_rows=1, skip_footer=0))
    rows, codebook, _ = make_table(raw, TableOptions(types=dict.fromkeys(raw.names, LABEL)))
    return Table(rows, Codebook(tuple(Column(c.name, c.labels) for c in codebook.columns)), notes)
