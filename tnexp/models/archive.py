"""The model file's container: a NumPy .npz archive of arrays and one JSON string, `meta`."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tnexp.data.codebook import Codebook, Column
from tnexp.errors import InputError

FORMAT = 1


def pack(meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray], sparse: bool = False) -> bytes:
    stream = io.BytesIO()
    members: dict[str, Any] = {"meta": json.dumps({"format": FORMAT, **meta}), **arrays}
    (np.savez_compressed if sparse else np.savez)(stream, **members)
    return stream.getvalue()


@contextmanager
def unpacked(
    source: Path | bytes, whole: bool = True
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """The archive's meta and arrays. A fault met in or with them becomes a one-line error."""
    name = "the model" if isinstance(source, bytes) else source
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
            if not zipfile.is_zipfile(stream):
                raise InputError("not a model file, or cut short")
            stream.seek(0)
            members = np.load(stream, allow_pickle=False)
            arrays = {key: members[key] for key in members if whole or key == "meta"}
        meta = json.loads(str(arrays.pop("meta")))
        if meta["format"] > FORMAT:
            raise InputError(
                f"its format is {meta['format']}, and tnexp reads up to {FORMAT}; upgrade it"
            )
        yield meta, arrays
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except KeyError as error:
        raise InputError(f"{name}: not a whole model file; it lacks {error}") from None
    except (ValueError, TypeError, IndexError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{name}: the model file is damaged ({error})") from None


def model_name(path: Path) -> str:
    """What kind of model a file holds."""
    with unpacked(path, whole=False) as (meta, _):
        return str(meta["model"])


def describe(codebook: Codebook) -> dict[str, Any]:
    """The keys of `meta` that hold a codebook."""
    columns = codebook.columns
    return {
        "columns": codebook.names,
        "categories": [column.labels for column in columns],
        "table_order": codebook.order,
        "bins": {column.name: column.edges for column in columns if column.edges},
        "dtypes": {column.name: column.dtype for column in columns if column.dtype},
        "missing": codebook.missing,
        "merge_case": codebook.merge_case,
        "weight": codebook.weight,
    }


def codebook_of(meta: Mapping[str, Any]) -> Codebook:
    bins, dtypes = meta.get("bins", {}), meta.get("dtypes", {})
    columns = tuple(
        Column(name, tuple(map(str, labels)), tuple(bins.get(name, ())), dtypes.get(name))
        for name, labels in zip(meta["columns"], meta["categories"], strict=True)
    )
    order = tuple(meta.get("table_order", meta["columns"]))
    if sorted(set(order)) != sorted(meta["columns"]):
        raise ValueError("its column names are inconsistent")
    return Codebook(
        columns,
        order,
        tuple(meta.get("missing", ())),
        meta.get("merge_case", False),
        meta.get("weight"),
    )
