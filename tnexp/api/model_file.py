"""Model files: a NumPy .npz archive of arrays and one JSON string, `meta`."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Any

import numpy as np

from tnexp.api.labelled import LabelledBayesNet, LabelledMixture
from tnexp.api.operator import LabelledOperator
from tnexp.api.sequences import LabelledChain
from tnexp.errors import InputError
from tnexp.files import require_ending, write_file
from tnexp.supervised.chain import ChainClassifier
from tnexp.supervised.stored import NetworkClassifier

NEWEST_FORMAT = 2
# The registry. Each kind has the `NAMES` that it goes by as `meta["model"]`, `parts` and
# `from_parts` to and from the meta and the arrays, and `describe` for `tnexp info`.
# Most also name the `ESTIMATOR` that `tnexp.load` makes of them.
Estimated = LabelledMixture | LabelledChain | LabelledOperator | ChainClassifier | NetworkClassifier
Stored = Estimated | LabelledBayesNet
_KINDS = {name: kind for kind in Stored.__args__ for name in kind.NAMES}


def pack(meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray], sparse: bool = False) -> bytes:
    stream = io.BytesIO()
    members: dict[str, Any] = {"meta": json.dumps({"format": 1, **meta}), **arrays}
    (np.savez_compressed if sparse else np.savez)(stream, **members)
    return stream.getvalue()


def dump(model: Stored) -> bytes:
    return pack(*model.parts())


def save(model: Stored, path: Path) -> None:
    require_ending(path, ".npz")
    write_file(path, dump(model))


def load(source: Path | bytes, wanted: type | UnionType = Stored) -> Any:
    """The model in a file, which must be of the `wanted` kind. Any fault becomes one line."""
    name = "the model" if isinstance(source, bytes) else source
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
            if not zipfile.is_zipfile(stream):
                raise InputError("not a model file, or cut short")
            stream.seek(0)
            arrays = dict(np.load(stream, allow_pickle=False))
        meta = json.loads(str(arrays.pop("meta")))
        if meta["format"] > NEWEST_FORMAT:
            raise InputError(
                f"its format is {meta['format']}, and tnexp reads up to {NEWEST_FORMAT}; upgrade it"
            )
        usable = {name: kind for name, kind in _KINDS.items() if issubclass(kind, wanted)}
        if meta["model"] not in usable:
            raise InputError(f"it holds a {meta['model']}, and this needs {' or '.join(usable)}")
        return usable[meta["model"]].from_parts(meta, arrays)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except KeyError as error:
        raise InputError(f"{name}: not a whole model file; it lacks {error}") from None
    except (ValueError, TypeError, IndexError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{name}: the model file is damaged ({error})") from None
