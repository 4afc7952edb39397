"""Result files: one parquet table for each experiment, with what made it in the metadata."""

import json
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from tnexp.errors import InputError
from tnexp.files import replacing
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
    except (pa.ArrowException, OSError, KeyError, ValueError):
        raise InputError(f"{path} is damaged, or is not a tnexp result") from None
    if meta["format"] > FORMAT:
        raise InputError(f"{path} has format {meta['format']}, newer than {FORMAT}; upgrade tnexp")
    return Result(table.to_pandas(), meta)


def write_result(result: Result, path: Path, force: bool = False) -> Path:
    """Write to `path`, or beside it if it holds rows that `result` lacks. Returns where."""
    table = pa.Table.from_pandas(result.frame, preserve_index=False)
    table = table.replace_schema_metadata({**table.schema.metadata, _KEY: json.dumps(result.meta)})
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".lock")):
        if not force and path.exists() and _would_lose_rows(path, result):
            tag = digest([result.meta["settings"], sorted(map(repr, result.identities()))])[:8]
            path = path.with_stem(f"{path.stem}-{tag}")
        with replacing(path) as stream:
            pq.write_table(table, stream, compression="zstd")
    return path


def _would_lose_rows(path: Path, result: Result) -> bool:
    try:
        old = read_result(path)
    except InputError:  # a file that can be opened, but is not ours, is kept too
        try:
            return bool(pq.read_metadata(path).num_rows)
        except (pa.ArrowException, OSError):
            return False
    return not old.identities() <= result.identities(old.meta["labels"])
