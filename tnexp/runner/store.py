"""Finished cells on disk, under `results/`.

`cells/KEY` holds a checksum line, the row as a line of JSON, and the artifact. An artifact that
is a model file lies in `models/KEY.npz` instead. A cell that fails its checksum counts as absent.
`errors/KEY.txt` says why a cell failed, until it succeeds.
"""

import json
import zlib
from pathlib import Path

from tnexp.files import write_file
from tnexp.runner.cells import Outcome


def _checksum(row: bytes, artifact: bytes) -> bytes:
    return b"%08x" % zlib.crc32(artifact, zlib.crc32(row))


class Store:
    def __init__(self, out: Path) -> None:
        self.out = out
        self._cells = out / "results" / "cells"

    def put(self, key: str, outcome: Outcome) -> Outcome:
        """Keep the outcome, and return it with its `model_file` filled in."""
        row, inline = outcome.row, outcome.artifact
        if outcome.is_model and outcome.artifact:
            row, inline = {**row, "model_file": f"results/models/{key}.npz"}, b""
            write_file(self.out / row["model_file"], outcome.artifact)
        line = json.dumps(row).encode()
        write_file(self._cells / key, b"\n".join([_checksum(line, outcome.artifact), line, inline]))
        self._error_path(key).unlink(missing_ok=True)
        return outcome._replace(row=row)

    def _error_path(self, key: str) -> Path:
        return self.out / "results" / "errors" / f"{key}.txt"

    def put_error(self, key: str, text: str) -> Path:
        write_file(path := self._error_path(key), text.encode(errors="backslashreplace"))
        return path

    def get(self, key: str) -> Outcome | None:
        try:
            checksum, line, artifact = (self._cells / key).read_bytes().split(b"\n", 2)
            row = json.loads(line)
            if "model_file" in row:
                artifact = (self.out / row["model_file"]).read_bytes()
        except FileNotFoundError, ValueError, TypeError:
            return None
        intact = checksum == _checksum(line, artifact)
        return Outcome(row, artifact, "model_file" in row) if intact else None
