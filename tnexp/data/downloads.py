"""Data sets that are too large to ship: fetched from their source or a mirror, and verified."""

import csv
import gzip
import os
import shutil
import sys
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from tnexp.errors import InputError, RunError, unknown

MIRROR_VARIABLE = "TNEXP_DATA_MIRROR"


class Download(NamedTuple):
    """One file. Copies of a gzip file differ in their headers, so those are hashed unpacked."""

    group: str
    file: str
    url: str
    sha256: str
    hash_of: str

    @property
    def packed(self) -> bool:
        return self.hash_of == "uncompressed"


def catalogue() -> list[Download]:
    with Path(__file__).with_name("downloads.csv").open(encoding="utf-8") as stream:
        return [Download(**row) for row in csv.DictReader(stream)]


def groups() -> list[str]:
    return list(dict.fromkeys(download.group for download in catalogue()))


def files_of(group: str) -> list[Download]:
    if group not in groups():
        raise unknown("data group", group, groups())
    return [download for download in catalogue() if download.group == group]


class Unavailable(RunError):
    """The source does not have the file."""


def fetch(download: Download, folder: Path, mirror: str | None = None) -> Path:
    """The verified file under `folder`/GROUP, unpacked. It is fetched unless already there."""
    import pooch

    mirror = mirror or os.environ.get(MIRROR_VARIABLE)
    source = f"{mirror.rstrip('/')}/{download.group}/{download.file}" if mirror else download.url
    remote = source.startswith(("http://", "https://"))

    def transfer(url: str, destination: str, _: Any) -> None:
        if remote:
            pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=60)(
                url, destination, None
            )
        elif not Path(mirror or "").is_dir():
            raise InputError(f"the mirror {mirror} is neither a folder nor an http(s) address")
        else:
            shutil.copyfile(url, destination)
        if download.packed:
            Path(destination).write_bytes(gzip.decompress(Path(destination).read_bytes()))

    pooch.get_logger().setLevel("WARNING")
    name = download.file.removesuffix(".gz") if download.packed else download.file
    try:
        return Path(
            pooch.retrieve(
                source, download.sha256, name, folder / download.group, downloader=transfer
            )
        )
    except InputError:
        raise
    except ValueError as error:
        if not isinstance(error, OSError):
            raise RunError(f"{source}: the checksum is wrong, so the file was discarded") from None
        raise RunError(f"{source}: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(error, FileNotFoundError) or status == 404:
            raise Unavailable(f"{source}: no such file") from None
        raise RunError(f"{source}: could not be fetched ({error})") from None
