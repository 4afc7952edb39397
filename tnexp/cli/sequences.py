"""What the commands do with sequences. Those that take either kind of model hand over to these."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tnexp.api import answers
from tnexp.api.sequences import LabelledChain
from tnexp.cli import options, tables
from tnexp.cli.options import say
from tnexp.data.alphabet import FASTA, TEXT, Alphabet, RawSequences
from tnexp.data.cells import categorical_text, listed
from tnexp.data.sequence_files import read_sequences, split, write_sequences
from tnexp.data.writing import is_text, write_table
from tnexp.errors import InputError
from tnexp.fitting.settings import FitOptions
from tnexp.models.sequences import log_prob

_FOR_TABLES = ("topology", "targets", "plain", "types", "weight", "counts", "bins")


def _items(values: tuple[str, ...]) -> list[str]:
    return [item for value in values for item in ([value] if value == "," else value.split(","))]


def _read(path: Path, reading: dict[str, Any], known: Alphabet | None = None) -> RawSequences:
    chosen = (_items(reading.get(key, ())) for key in ("columns", "drop"))
    raw = read_sequences(path, tables.how_to_read(reading, characters=True), known, *chosen)
    say(*raw.notes)
    return raw


def fit(source: Path, how: FitOptions, reading: dict[str, Any]) -> LabelledChain:
    options.refuse(_FOR_TABLES, "sequences")
    raw = _read(source, reading)
    alphabet = Alphabet.of(raw, _items(reading["missing"]), reading["merge_case"])
    labels, low, high = alphabet.labels, raw.lengths.min(), raw.lengths.max()
    span = f"{low:,} to " * int(low < high) + f"{high:,}"
    say(
        f"read {len(raw.lengths):,} sequence(s) of {span} symbols, "
        f"with {len(labels):,} different: {listed(labels, 12)}"
    )
    if raw.form == TEXT and (raw.separator or " " in labels):
        say(
            "--separator '' reads each character"
            if raw.separator
            else "--separator ' ' reads words"
        )
    if len({label.casefold() for label in labels}) < len(labels):
        say("some symbols differ only in letter case; --merge-case makes them one")
    if raw.form == FASTA and (gaps := [mark for mark in raw.marks if mark in raw.values]):
        say(f"taken as a gap: {listed(gaps)}")
    with options.progress("fit") as progress:
        return LabelledChain.fit(raw, how, alphabet, progress)


def _named(raw: RawSequences, repeats: np.ndarray | int = 1) -> pd.DataFrame:
    """The columns that say which sequence a line of an answer is about."""
    rows = np.arange(len(raw.lengths)).repeat(repeats)
    ids = {name: categorical_text(each, rows) for name, each in raw.ids.items()}
    return answers.beside(pd.DataFrame({"row": np.asarray(raw.index)[rows]}), ids)


def score(
    fitted: LabelledChain, path: Path, reading: dict[str, Any], unseen: str, per_row: Path | None
) -> dict[str, Any]:
    data = fitted.encode(raw := _read(path, reading, fitted.alphabet), unseen)
    logs = log_prob(fitted.chain, data)
    if len(impossible := np.flatnonzero(logs == -np.inf)):
        say(f"{len(impossible):,} have probability 0, the first in {raw.name_of(impossible[0])}")
    if per_row:
        frame = answers.beside(_named(raw), {"length": raw.lengths})
        frame.insert(1, answers.free_name("log_probability", frame), logs)
        write_table(frame, per_row)
    symbols = int((data.codes >= 0).sum())
    found = {"nll": 0.0 - logs.mean(), "rows": len(logs), "symbols": symbols}
    return found | {"nll_per_symbol": 0.0 - logs.sum() / max(1, symbols)}


def _symbols(fitted: LabelledChain, codes: np.ndarray, output: Path | None) -> Any:
    alphabet = fitted.alphabet
    return categorical_text(alphabet.labels, codes) if is_text(output) else alphabet.decode(codes)


def predict(
    fitted: LabelledChain, path: Path, reading: dict[str, Any], unseen: str, output: Path | None
) -> None:
    chances = fitted.following(raw := _read(path, reading, fitted.alphabet), unseen)
    shares = {
        f"p_{label}": each for label, each in zip(fitted.alphabet.labels, chances.T, strict=True)
    }
    best = {"next": _symbols(fitted, chances.argmax(axis=1), output)}
    write_table(answers.beside(_named(raw), best | shares), output)


def impute(
    fitted: LabelledChain, path: Path, reading: dict[str, Any], unseen: str, output: Path | None
) -> None:
    options.refuse(["draws"], "sequences")
    gaps, codes = fitted.fillings(raw := _read(path, reading, fitted.alphabet), unseen)
    assert raw.rewrite
    raw.rewrite(gaps, fitted.alphabet.decode(codes, text=True), output)


def states(
    fitted: LabelledChain, path: Path, reading: dict[str, Any], unseen: str, output: Path | None
) -> None:
    paths = fitted.states(raw := _read(path, reading, fitted.alphabet), unseen)
    positions = np.arange(1, len(paths) + 1) - (raw.lengths.cumsum() - raw.lengths).repeat(
        raw.lengths
    )
    found = {"position": positions, "state": paths}
    write_table(answers.beside(_named(raw, raw.lengths), found), output)


def _prefix(fitted: LabelledChain, values: tuple[str, ...]) -> RawSequences:
    """Each value is a symbol, or several: as in the model's text, or with commas between."""
    alphabet, symbols = fitted.alphabet, list[str]()
    for value in values:
        value = value.upper() if alphabet.form == FASTA else value
        if "," in value and "," not in alphabet.labels:
            separator = ","
        elif alphabet.separator is not None:
            separator = alphabet.separator
        else:
            separator = "" if max(map(len, alphabet.labels)) == 1 and " " not in value else " "
        symbols += [value] if value in alphabet.labels else split(value, separator)
    return RawSequences.of([symbols])


def require_next(columns: Sequence[str]) -> None:
    if set(columns) - {"next"}:
        raise InputError(
            "a model of sequences has no columns; leave the name out, for the next symbol"
        )


def query(fitted: LabelledChain, prefix: tuple[str, ...], output: Path | None) -> None:
    options.refuse(["given", "table"], "sequences")
    (chances,) = fitted.following(_prefix(fitted, prefix), "error")
    symbols = _symbols(fitted, np.arange(len(chances)), output)
    write_table(pd.DataFrame({"next": symbols, "probability": chances}), output)


def sample(
    fitted: LabelledChain, count: int, length: int | None, prefix: tuple[str, ...],
    seed: int | None, output: Path | None,
) -> None:  # fmt: skip
    options.refuse(["given"], "sequences")
    codes = fitted.sample(count, length, _prefix(fitted, prefix), seed)
    write_sequences(codes, fitted.alphabet, output)


def info(
    fitted: LabelledChain, plot: Path | None, path: Path | None, reading: dict[str, Any]
) -> None:
    seen = fitted.training.get("decay", [[], []])
    if path:
        data = fitted.encode(_read(path, reading, fitted.alphabet), "missing")
        seen = fitted.decay_in(data, min(len(fitted.decay.strengths), data.lengths.max() - 1))
    if plot:
        from tnexp.plots import decay, style

        with style.styled():
            figure, (axes,) = style.panels(["Dependence between two symbols"])
            decay.draw_data(axes, seen, fitted.decay.strengths)
            decay.draw_model(
                axes,
                fitted.chain.family.name,
                fitted.chain.rank,
                fitted.decay.strengths,
                fitted.decay.length,
            )
            axes.legend(fontsize=9)
            style.save(figure, plot)
        say(f"wrote {plot}")
