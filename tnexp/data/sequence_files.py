"""Sequences in files: a wide table, FASTA, or text with one on each line."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tnexp.data import writing
from tnexp.data.alphabet import FASTA, TEXT, Alphabet, RawSequences
from tnexp.data.cells import RawTable, categorical_text, listed
from tnexp.data.formats import delimited
from tnexp.data.formats.header import FileOptions
from tnexp.data.ragged import Sequences
from tnexp.data.reading import read_table, reading
from tnexp.errors import InputError

_FASTA = (".fa", ".fas", ".fasta", ".fna", ".ffn", ".faa")
_LINES = ("", ".txt", ".text", ".seq", *_FASTA)
# A line holds words if at most this many different ones are each used this often on average.
_WORDS, _USES = 100, 5


def read_sequences(
    path: Path, options: FileOptions, known: Alphabet | None = None, columns: Sequence[str] = (),
    drop: Sequence[str] = (),
) -> RawSequences:  # fmt: skip
    """`columns` and `drop` choose among a table's columns. `known` is what a model expects."""
    if writing.ending_of(path) not in _LINES or options.header is not None or columns or drop:
        table = read_table(path, replace(options, ragged=True), whole=True)
        with reading(path, options):
            return _of_table(table, path, known, columns, drop)
    with reading(path, options):
        stream = delimited.COMPRESSED.get(path.suffix.lower(), open)(path, "rb")
        with io.TextIOWrapper(stream, options.encoding or "utf-8", newline="") as text:
            lines = list(text)
        if any("\0" in line for line in lines):
            raise UnicodeError
        return _of_lines(lines, options, known)


def _of_lines(lines: list[str], options: FileOptions, known: Alphabet | None) -> RawSequences:
    """Blank lines and the spaces round a line do not count. FASTA has no letter case."""
    last = len(lines) - (options.skip_footer or 0)
    bare = [line.strip("\ufeff").strip() for line in lines]
    numbers = [k for k in range(options.skip_rows or 0, last) if bare[k]]
    if not numbers:
        raise InputError("the file is empty")
    if next((bare[k] for k in numbers if bare[k][0] != ";"), " ")[0] == ">":
        heads = [k for k in numbers if bare[k][0] == ">"]
        numbers, separator = [k for k in numbers if bare[k][0] not in ">;"], ""
        raw = RawSequences.of(["".join(bare[k].split()).upper() for k in numbers])
        lengths = np.bincount(np.searchsorted(heads, numbers) - 1, raw.lengths, len(heads))
        unknown = (
            "N" if set(known.labels if known else raw.values) <= set("ACGTUNRYKMSWBDHV-?") else "X"
        )
        raw = replace(raw, lengths=lengths.astype(int), index=np.add(heads, 1), form=FASTA)
        raw.ids, raw.marks = {"id": [bare[k][1:].strip() for k in heads]}, ["?", unknown]
    else:
        separator = _separator([bare[k] for k in numbers], options.separator, known)
        raw = RawSequences.of([split(bare[k], separator) for k in numbers])
        first, rest = np.split(raw.codes, raw.lengths[:1])
        unlike = (
            len(numbers) >= 10
            and len(set(first)) == len(first) > 1
            and not np.isin(first, rest).any()
        )
        if separator and unlike and options.skip_rows is None:
            raise InputError(f"line {numbers[0] + 1} may be a header; use --header, or --no-header")
        raw = replace(raw, index=np.add(numbers, 1), form=TEXT, separator=separator)

    def rewrite(places: np.ndarray, labels: np.ndarray, path: Path | None) -> None:
        if writing.ending_of(path) not in _LINES:
            raise InputError(f"{path}: this is written as it came; end its name in .txt or .fasta")
        new, fills, done = list(lines), dict(zip(places.tolist(), labels, strict=True)), 0
        for k in numbers:
            pieces = list(
                split("".join(bare[k].split()) if raw.form == FASTA else bare[k], separator)
            )
            filled = [fills.get(place, piece) for place, piece in enumerate(pieces, done)]
            done += len(pieces)
            if filled != pieces:
                new[k] = lines[k].replace(bare[k], separator.join(filled), 1)
        with writing.opened(path) as stream:
            stream.write("".join(new).encode(options.encoding or "utf-8"))

    raw.rewrite = rewrite
    return raw


def split(line: str, separator: str) -> Sequence[str]:
    return line.split(None if separator == " " else separator) if separator else line


def _separator(lines: list[str], given: str | None, known: Alphabet | None) -> str:
    """One that leaves a few words that recur, or those of the model. Else it is characters."""
    if given is not None or (known and known.form == TEXT and known.separator):
        return given if given is not None else str(known and known.separator)
    for separator in [*delimited.SEPARATORS, " "]:
        if known and separator in known.labels:
            continue
        words = Counter(w.strip() for line in lines[:1000] for w in split(line[:10_000], separator))
        several = words.total() > len(lines[:1000])
        few = len(words) <= min(_WORDS, words.total() / _USES) or max(map(len, words)) == 1
        if several and (few or known):
            return separator
    return "," if known and max(map(len, known.labels)) > 1 else ""


def _of_table(
    table: RawTable, source: Path, known: Alphabet | None, columns: Sequence[str],
    drop: Sequence[str],
) -> RawSequences:  # fmt: skip
    """The columns stay in the table's own order, which is that of time."""
    unwanted = {*table.unnamed, *map(table.position, drop)}
    places = sorted({*map(table.position, columns)} or range(len(table.names)))
    places = [k for k in places if k not in unwanted]
    others = [] if columns else _not_positions(table, places, known)
    if len(places := [k for k in places if k not in others]) < 2 - bool(known):
        raise InputError(
            "a sequence needs a column for each position, with the same labels in all; or save "
            "the sequences as .txt, one on each line"
        )
    cells = [table.cells(k) for k in places]
    firsts = np.cumsum([0, *(len(each.labels) for each in cells)])
    merged, labels = pd.factorize(np.array([x for each in cells for x in each.labels], object))
    grid = [c.by_row(merged[a:b], -1) for c, a, b in zip(cells, firsts, firsts[1:], strict=False)]
    raw = RawSequences.of_grid(np.array(grid, np.int32).T, list(labels), table.index)
    kept, layout = raw.lengths > 0, Sequences(raw.codes, raw.lengths, 0)
    raw.lengths, raw.index, raw.notes = raw.lengths[kept], table.index[kept], list(table.notes)
    if others:
        names = listed([table.names[k] for k in others])
        raw.notes.append(
            f"left out, since they do not hold the symbols (--columns chooses): {names}"
        )
    for k in others[:1]:
        if len(set(ids := table.cells(k).by_row(table.cells(k).labels, "")[kept])) == len(ids):
            raw.ids[table.names[k]] = ids.tolist()

    def rewrite(gaps: np.ndarray, filled: np.ndarray, path: Path | None) -> None:
        rows, fillings = layout.owners(gaps), {}
        for position, own in pd.Series(rows).groupby(gaps - layout.starts[rows]):
            new = categorical_text(filled[own.index], np.arange(len(own)))
            fillings[places[position]] = own.to_numpy(), new
        writing.is_text(path, source)
        writing.write_filled(table, fillings, source, path)

    raw.rewrite = rewrite
    return raw


def _not_positions(table: RawTable, places: list[int], known: Alphabet | None) -> list[int]:
    """Ids and covariates: full columns at either end that mostly lack the others' labels."""
    totals = {
        k: Counter(dict(zip((c := table.cells(k)).labels, c.totals(), strict=True))) for k in places
    }
    for counts in totals.values():
        del counts[""]
    middle = [k for k in places if totals[k].total() >= len(table) / 2] or places
    alphabet, others = set(known.labels if known else totals[middle[len(middle) // 2]]), list[int]()

    def joins(k: int) -> bool:
        shared = sum(count for label, count in totals[k].items() if label in alphabet)
        return bool(2 * shared > totals[k].total() or totals[k].total() <= len(table) / 2)

    inside: set[int] = set()
    while new := [k for k in places if k not in inside and joins(k)]:
        inside.update(new)
        alphabet.update(() if known else (label for k in new for label in totals[k]))
    if len(table) >= 10 or known:  # fewer rows cannot show what recurs
        others = [k for k in places if not min(inside, default=k) <= k <= max(inside, default=k)]
    return others or [k for k in places[:1] if table.names[k].lower() in ("id", "name")]


def write_sequences(codes: np.ndarray, alphabet: Alphabet, path: Path | None) -> None:
    """(sequence, position), in the form that the path's ending says, or else the alphabet's own."""
    ending, labels = writing.ending_of(path), np.array(alphabet.labels, object)
    if ending not in _LINES or (not ending and alphabet.separator is None):
        text = writing.is_text(path)
        columns = (
            categorical_text(alphabet.labels, c) if text else alphabet.decode(c) for c in codes.T
        )
        writing.write_table(pd.DataFrame({f"t{k}": c for k, c in enumerate(columns, 1)}), path)
        return
    single = max(map(len, labels)) == 1
    named = ending in _FASTA or (not ending and alphabet.form == FASTA)
    if named and not single:
        raise InputError(f"{path}: FASTA holds only single letters; write a .csv file")
    separator = "" if named else "," if alphabet.separator is None else alphabet.separator

    def lines() -> Iterator[str]:
        for number, row in enumerate(codes, 1):
            yield f">sample_{number}\n" * named + separator.join(labels[row]) + "\n"

    with writing.opened(path) as stream:
        stream.writelines(map(str.encode, lines()))
