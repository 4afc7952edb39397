"""Sequences as the numerical layers see them: integer codes, end to end."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tnexp.data.rows import MISSING, Rows


@dataclass(frozen=True, eq=False)
class Sequences:
    """`codes` are below `size`, with -1 for a gap. `lengths` says where each sequence ends."""

    codes: np.ndarray
    lengths: np.ndarray
    size: int

    @classmethod
    def of(cls, rows: np.ndarray, size: int) -> Sequences:
        """From (sequence, position)."""
        return cls(rows.astype(np.int16).ravel(), np.full(len(rows), rows.shape[1]), size)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    def counts(self, marks: np.ndarray) -> np.ndarray:
        """How many of the `marks`, one for each symbol, are true in each sequence."""
        return np.diff(np.searchsorted(np.flatnonzero(marks), self.lengths.cumsum()), prepend=0)

    def owners(self, places: np.ndarray) -> np.ndarray:
        """The sequence to which each of these places among the `codes` belongs."""
        return np.searchsorted(self.lengths.cumsum(), places, side="right")

    def take(self, rows: np.ndarray) -> Sequences:
        """These sequences, in their present order."""
        kept = np.isin(np.arange(len(self)), rows)
        return Sequences(self.codes[kept.repeat(self.lengths)], self.lengths[kept], self.size)

    def cut(self, width: int) -> Sequences:
        """Each in as few even pieces as are no longer than `width`."""
        counts = -(-self.lengths // width)
        whole, pieces = self.lengths.repeat(counts), counts.repeat(counts)
        turns = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        return Sequences(self.codes, (whole + turns) // pieces, self.size)

    def padded(self) -> Rows:
        """The distinct ones that hold a symbol, as rows: `size` as padding, `size` + 1, symbols."""
        width = int(self.lengths.max()) + 1
        codes, first = np.full((len(self), width), self.size, np.int16), width - self.lengths
        codes[np.arange(width) >= first[:, None]] = self.codes
        codes[np.arange(len(self)), first - 1] = self.size + 1
        weights = (self.counts(self.codes != MISSING) > 0).astype(float)
        return Rows(codes, weights, (self.size + 2,) * width).distinct()


def lengths_of(padded: Rows) -> np.ndarray:
    return (padded.codes < padded.sizes[0] - 2).sum(axis=1)
