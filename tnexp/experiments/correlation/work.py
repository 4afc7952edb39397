"""The series, and the work of a cell."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tnexp.api import model_file
from tnexp.api.sequences import LabelledChain
from tnexp.data.alphabet import RawSequences
from tnexp.data.formats.header import FileOptions
from tnexp.data.registry import TABLES
from tnexp.data.sequence_files import read_sequences
from tnexp.files import shipped
from tnexp.fitting.settings import FitOptions
from tnexp.models.decay import slowest_mode
from tnexp.runner.cells import Outcome

# The hidden chain stays with this probability, and a symbol is wrong with that.
_STAY, WRONG, _SYMBOLS = 0.9, 0.1, 200_000
TWO_STATES, TRUE_LENGTH = "two-states", -1 / math.log(2 * _STAY - 1)


def manual() -> str:
    """English text that every Python has: its own language reference, in a to z and spaces."""
    from pydoc_data.topics import topics

    lines = dict.fromkeys(
        line for _, topic in sorted(topics.items()) for line in topic.splitlines()
    )
    return " ".join(re.findall("[a-z]+", " ".join(lines).lower()))


def series(name: str) -> RawSequences:
    if name == TWO_STATES:
        changes, errors = np.random.default_rng(0).random((2, _SYMBOLS)) > [[_STAY], [1 - WRONG]]
        return RawSequences.of([(changes.cumsum() + errors) % 2])
    if name == "text":
        return RawSequences.of([manual()[:_SYMBOLS]])
    raw = read_sequences(
        shipped(f"datasets/{name}.csv") if name in TABLES else Path(name), FileOptions()
    )
    raw.rewrite = None  # it cannot travel to a worker
    return raw


def measure(
    raw: RawSequences, model: str, rank: int, _parents: Sequence[bytes], rng: np.random.Generator
) -> Outcome:
    fitted = LabelledChain.fit(raw, FitOptions(model, rank, seed=int(rng.integers(2**31))))
    row = {
        "correlation_length": fitted.decay.length,
        "slowest_mode": slowest_mode(fitted.chain),
        "valid_nll": fitted.training.get("valid_nll", math.nan),
        "strengths": fitted.decay.strengths.tolist(),
        **dict(zip(("distances", "observed"), fitted.training["decay"], strict=True)),
    }
    return Outcome(row, model_file.dump(fitted))
