"""A cell is one row of a result: the work that makes it, and the key under which it is kept."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tnexp import __version__
from tnexp.files import PACKAGE

# All of the package's code is in every cell's key, but for these, which only show, judge or carry
# numbers. So a new file counts until it is named here.
PRESENTATION = (
    "api/description.py",
    "cli/*.py",
    "progress.py",
    "plots/*.py",
    "experiments/*/plot.py",
    "experiments/*/checks.py",
    "experiments/checks.py",
    "experiments/claims.py",
    "experiments/record.py",
    "experiments/reference.py",
    "experiments/stages.py",
    "runner/cluster.py",
    "runner/config.py",
    "runner/results.py",
    "runner/workers.py",
)
_LIBRARIES = ("numpy", "scipy", "numba", "llvmlite")


class Outcome(NamedTuple):
    """A cell's measurements, and what its children start from: by default, a model file."""

    row: dict[str, Any]
    artifact: bytes = b""
    is_model: bool = True


# Takes the parents' artifacts and a random generator. It must be picklable.
Work = Callable[[Sequence[bytes], np.random.Generator], Outcome]


@dataclass(eq=False)
class Cell:
    """`identity` is all that changes the answer apart from the code, the seed and the parents.

    Cells with the same `group` travel to a worker together. `cost` is a rough relative run time.
    """

    name: str
    work: Work
    identity: Any
    seed: int
    parents: Sequence[Cell] = ()
    group: str | None = None
    cost: float = 1.0
    key: str = field(init=False)

    def __post_init__(self) -> None:
        parents = [parent.key for parent in self.parents]
        self.key = digest([self.name, self.identity, self.seed, numerics()["hash"], parents])


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def generator(seed: int, name: str) -> np.random.Generator:
    """Random numbers that depend on a name, never on a position."""
    return np.random.default_rng(int(digest([seed, name]), 16))


def source_hash(package: Path) -> str:
    shown = {path for pattern in PRESENTATION for path in package.glob(pattern)}
    paths = sorted(set(package.rglob("*.py")) - shown)
    return digest([path.read_text(encoding="utf-8") for path in paths])[:12]


@cache
def numerics() -> dict[str, str]:
    """The versions behind every number, and under "hash" those that count for a cell's key."""
    versions = {name: version(name) for name in _LIBRARIES}
    versions["source"] = source_hash(PACKAGE)
    return {"tnexp": __version__, **versions, "hash": digest(versions)}


def with_ancestors(cells: Iterable[Cell]) -> list[Cell]:
    """The cells and all that they start from, each once, parents first."""
    ordered: dict[str, Cell] = {}
    stack = [(cell, False) for cell in reversed(list(cells))]
    while stack:
        cell, ready = stack.pop()
        if ready:
            ordered.setdefault(cell.key, cell)
        elif cell.key not in ordered:
            stack += [(cell, True), *((parent, False) for parent in cell.parents)]
    return list(ordered.values())
