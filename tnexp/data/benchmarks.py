"""Opening the downloaded data sets: by name, or a user's files in the same format by path."""

import gzip
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tnexp.data import downloads
from tnexp.errors import InputError

# All of these images are trained on, so its "test" images are the same ones.
BARS = "bars-and-stripes"
_IDX = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


class DataSet(NamedTuple):
    """A data set's name, a hash of its content, and its arrays, which are empty unless fetched."""

    name: str
    digest: str
    arrays: list[np.ndarray]


def _source(
    dataset: str, files: Sequence[downloads.Download], paths: Sequence[Path], valid: str,
    folder: Path, fetch: bool, read: Callable[[Path], list[np.ndarray]],
) -> DataSet:  # fmt: skip
    """From the catalogue's `files` if there are any, else from the user's `paths`."""
    if files:
        hashes = [file.sha256 for file in files]
        paths = [downloads.fetch(file, folder) for file in files] if fetch else []
    elif all(path.is_file() for path in paths):
        hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    else:
        raise InputError(f"{dataset!r} is not {valid}")
    try:
        arrays = [array for path in (paths if fetch else []) for array in read(path)]
    except (ValueError, KeyError, OSError, EOFError) as error:
        raise InputError(f"{dataset}: cannot be read ({error})") from None
    return DataSet(dataset, hashlib.sha256("".join(hashes).encode()).hexdigest()[:16], arrays)


def density_benchmark(dataset: str, folder: Path, fetch: bool) -> DataSet:
    """Training, validation and test codes, from NAME.train.data, .valid.data and .test.data."""
    names = [f"{dataset}.{part}.data" for part in ("train", "valid", "test")]
    known = {file.file.removesuffix(".gz"): file for file in downloads.files_of("debd")}
    registered = ", ".join(sorted({name.partition(".")[0] for name in known}))
    valid = f"the start of three .data files, or one of {registered}"
    files = [known[name] for name in names if name in known]
    source = _source(
        dataset, files, list(map(Path, names)), valid, folder, fetch,
        lambda path: [np.loadtxt(path, np.int16, delimiter=",", ndmin=2)],
    )  # fmt: skip
    if any(
        codes.min() < 0 or codes.shape[1] != source.arrays[0].shape[1] for codes in source.arrays
    ):
        raise InputError(f"{dataset}: the three files need the same columns, of codes from 0")
    return source


def _read_idx(path: Path) -> list[np.ndarray]:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if content[:3] != b"\0\0\x08":
        raise ValueError(f"{path.name} is not an IDX file of bytes")
    shape = np.frombuffer(content, ">u4", content[3], 4)
    return [np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)]


def labelled_images(dataset: str, folder: Path, fetch: bool) -> DataSet:
    """Training images and labels, then test images and labels, in MNIST's format."""
    files = downloads.files_of(dataset) if dataset in ("mnist", "fashion-mnist") else []
    paths = [
        path if (path := Path(dataset, name)).exists() else Path(f"{path}.gz") for name in _IDX
    ]
    valid = "mnist, fashion-mnist, or a folder with their four files"
    return _source(dataset, files, paths, valid, folder, fetch, _read_idx)


def bars_and_stripes(side: int) -> np.ndarray:
    """Every square image whose rows, or whose columns, are each of one colour."""
    stripes = np.indices((2,) * side).reshape(side, -1).T[:, :, None].repeat(side, axis=2)
    return np.unique(np.concatenate([stripes, stripes.swapaxes(1, 2)]), axis=0)


def _read_images(path: Path) -> list[np.ndarray]:
    with np.load(path, allow_pickle=False) as archive:
        sets = [archive[key] for key in ("data", "data_test")]
    side = round(sets[0][0].size ** 0.5)
    if not all(np.isin(images, (0, 1)).all() for images in sets):
        raise ValueError("its pixels must be 0 or 1")
    return [images.reshape(len(images), side, side).astype(np.int16) for images in sets]


def binary_images(dataset: str, folder: Path, fetch: bool) -> DataSet:
    """Training and held-out images, (image, row, column)."""
    if dataset == BARS:
        return DataSet(dataset, "4 × 4", [bars_and_stripes(4).astype(np.int16)] * 2)
    files = downloads.files_of(dataset) if dataset == "han-mnist" else []
    valid = "han-mnist, bars-and-stripes, or an .npz file with the arrays data and data_test"
    return _source(dataset, files, [Path(dataset)], valid, folder, fetch, _read_images)
