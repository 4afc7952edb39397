"""Result files: one parquet table for each experiment, with what made it in the metadata."""

import json
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from tnexp.errors import InputError
from tnexp.files import replacing, write_file
from tnexp.runner.cells import digest, numerics

FORMAT = 1
_KEY = b"tnexp"


class Result(NamedTuple):
    """`meta["labels"]` names the columns that tell one row from another."""

    frame: pd.DataFrame
    meta: dict[str, Any]

    def identities(self, labels: Sequence[str] | None = None) -> set[tuple[Any, ...]]:
        chosen = self.frame.reindex(columns=labels or self.meta["labels"]).astype(object)
        return set(chosen.where(chosen.notna(), None).itertuples(index=False, name=None))


def make_result(
    rows: Sequence[Mapping[str, Any]], labels: Sequence[str], workers: str, **facts: Any
) -> Result:
    """The table of `rows`, with `facts` and the software and hardware in its metadata."""
    frame = pd.DataFrame(rows)
    for name in {"rank", "purification", "bound"} & set(frame):  # whole numbers, or null
        frame[name] = frame[name].astype("Int64" if frame[name].isna().any() else "int64")
    versions = {name: value for name, value in numerics().items() if name != "hash"}
    versions |= {"python": platform.python_version(), "pandas": version("pandas")}
    machine = {
        "processors": sorted(set(frame.pop("processor"))),
        "workers": workers,
        "threads_per_cell": 1,
    }
    return Result(
        frame, {"format": FORMAT, "labels": labels, **facts, "versions": versions, **machine}
    )


def read_result(path: Path) -> Result:
    try:
        table = pq.ParquetFile(path).read()
        meta = json.loads((table.schema.metadata or {})[_KEY])
    except FileNotFoundError:
        raise InputError(f"{path} does not exist; run the experiment first") from None
    except pa.ArrowException, OSError, KeyError, ValueError:
        raise InputError(f"{path} is damaged, or is not a tnexp result") from None
    if meta["format"] > FORMAT:
        raise InputError(f"{path} has format {meta['format']}, newer than {FORMAT}; upgrade tnexp")
    return Result(table.to_pandas(), meta)


class Written(NamedTuple):
    """Where a result went, and a line on the one that was there, if that had to be kept."""

    path: Path
    note: str | None = None


def write_result(result: Result, path: Path, force: bool = False) -> Written:
    """Write to `path`, and without `force` lose nothing that is there.

    A result with fewer rows or another seed goes beside the old one. One that is a revision of it,
    with other settings or data, takes its name, and the old one moves beside it.
    """
    table = pa.Table.from_pandas(result.frame, preserve_index=False)
    table = table.replace_schema_metadata({**table.schema.metadata, _KEY: json.dumps(result.meta)})
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".lock")):
        written = Written(path) if force or not path.exists() else _make_room(path, result)
        with replacing(written.path) as stream:
            pq.write_table(table, stream, compression="zstd")
    return written


def _beside(path: Path, result: Result) -> Path:
    facts = [result.meta["settings"], result.meta["data"], sorted(map(repr, result.identities()))]
    return path.with_stem(f"{path.stem}-{digest(facts)[:8]}")


def _make_room(path: Path, new: Result) -> Written:
    def stays(reason: str) -> Written:
        return Written(_beside(path, new), f"{path} {reason}, so it stays as it is")

    try:
        old = read_result(path)
    except InputError:  # a file that can be opened, but is not ours, is kept too
        with suppress(pa.ArrowException, OSError):
            if pq.read_metadata(path).num_rows:
                return stays("is not a result that this tnexp can read")
        return Written(path)
    changed = changed_settings(old, new.meta["settings"])
    if seeds := [key for key in changed if key.endswith("seed")]:
        return stays(f"has another {seeds[0]}")
    if not old.identities() <= new.identities(old.meta["labels"]):
        return stays("holds rows that this run lacks")
    if any(new.meta["data"].get(name) != data for name, data in old.meta["data"].items()):
        changed.append("data")
    if not changed:
        return Written(path)
    write_file(aside := _beside(path, old), path.read_bytes())
    return Written(path, f"the result with other {' and '.join(changed)} is now {aside}")


def changed_settings(result: Result, settings: Mapping[str, Any]) -> list[str]:
    """The settings that would give the result's rows other numbers. Lists only select rows."""
    return [
        key
        for key, old in result.meta["settings"].items()
        if settings.get(key) != old
        and key != "description"
        and (key == "ladder" or not isinstance(old, list))
    ]


def changed_code(result: Result) -> list[str]:
    """What differs between the code that made the result and this code, as far as cells care."""
    made, here = result.meta["versions"], numerics()
    return [
        f"{name} {made.get(name)}, now {here[name]}"
        for name in here
        if name not in ("tnexp", "hash") and made.get(name) != here[name]
    ]
