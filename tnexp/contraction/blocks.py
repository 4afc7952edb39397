"""Rows in blocks, ready for the kernel: what the layers above call."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tnexp.contraction.kernel import LINEAR, PURIFIED, SQUARED, contract
from tnexp.contraction.patterns import Patterns, find_patterns
from tnexp.contraction.schedule import schedule_of
from tnexp.contraction.threads import spread
from tnexp.data.rows import MISSING

# Rows are contracted in blocks whose tape holds about this many numbers.
_TAPE = 3 * 2**20
# The blocks' gradients are summed in this many fixed shares, whatever the number of cores.
_SHARES = 8
# From this many cells on there is an even number of blocks, so that cores can share them.
_WORTH_SHARING = 20_000
_NONE = np.empty(0)


class Layout:
    """How a network's cores lie in one real vector, and how they give a row its value.

    shapes          a row for each site: the core's four axes, then its offset in the vector
    parts           2 where complex entries lie there as pairs
    columns, above  each site's column of the table, and its parent site
    key             equal for layouts that can share a `Contraction`
    """

    def __init__(
        self, axes: Sequence[Sequence[int]], parts: int, squared: bool,
        columns: tuple[int, ...], above: tuple[int, ...],
    ) -> None:  # fmt: skip
        self.parts, self.squared, self.columns, self.above = parts, squared, columns, above
        self.lengths = parts * (shapes := np.array(axes)).prod(axis=1)
        self.shapes = np.column_stack([shapes, self.lengths.cumsum() - self.lengths])
        self.key = (shapes.tobytes(), parts, squared, columns, above)

    def unpack(self, params: np.ndarray) -> list[np.ndarray]:
        entries = params.view(np.complex128) if self.parts == 2 else params
        return [
            entries[offset // self.parts :][: a * x * m * b].reshape(a, x, m, b)
            for a, x, m, b, offset in self.shapes.tolist()
        ]

    def rule(self, gaps: bool) -> int:
        """A Born machine sums squares, not amplitudes, so rows with gaps take the matrix step."""
        if not self.squared:
            return LINEAR
        return PURIFIED if gaps or self.shapes[:, 2].max() > 1 else SQUARED

    def block_rows(self, gaps: bool) -> int:
        """How many rows fill a block's tape."""
        bonds = self.shapes[:, 3]
        if self.rule(gaps) == PURIFIED:
            terms = (self.shapes[:, 2] * (self.shapes[:, 1] if gaps else 1)).max()
            per_row = (bonds**2).sum() + terms * bonds.max() ** 2
        else:
            per_row = bonds.sum()
        return min(2048, max(32, int(_TAPE / (self.parts * per_row))))

    @cached_property
    def normaliser(self) -> "Contraction":
        """The row in which every cell is missing. Its value is Z."""
        return Contraction(self, np.full((1, len(self.columns)), MISSING))


class _Block(NamedTuple):
    rows: np.ndarray
    rule: int
    patterns: Patterns


def _split(layout: Layout, codes: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """Each block's rows and rule. Where gaps change the rule, those rows form their own blocks."""
    has_gaps = (codes.min(axis=1) < 0) & layout.squared
    blocks = []
    for gaps in (False, True):
        if len(rows := np.flatnonzero(has_gaps == gaps)):
            count = math.ceil(len(rows) / layout.block_rows(gaps))
            if len(rows) > 1 and len(rows) * codes.shape[1] >= _WORTH_SHARING:
                count += count % 2
            blocks += [(block, layout.rule(gaps)) for block in np.array_split(rows, count)]
    return blocks


class Contraction:
    """`codes` (row, column), prepared for many evaluations by networks of one layout.

    A missing cell is summed over its symbols.
    """

    def __init__(self, layout: Layout, codes: np.ndarray) -> None:
        self.codes, self._shapes, self._parts = codes, layout.shapes, layout.parts
        schedule, sizes = schedule_of(layout.above), layout.shapes[:, 1]
        blocks = [
            _Block(rows, rule, find_patterns(schedule, codes[rows][:, layout.columns], sizes))
            for rows, rule in _split(layout, codes)
        ]
        self._shares = [blocks[k::_SHARES] for k in range(min(_SHARES, len(blocks)))]

    def __call__(
        self, params: np.ndarray, weights: np.ndarray = _NONE, gradient: np.ndarray = _NONE
    ) -> np.ndarray:
        """Return each log T(row). With weights, add Σ weight · ∇ log T(row) to `gradient`.

        For a complex entry the pair holds the derivatives by its real and imaginary parts, which
        is twice the Wirtinger derivative by its conjugate.
        """
        if len(self._shares) == 1:
            return self._contract(params, self._shares[0][0], weights, gradient)
        logs = np.empty(len(self.codes))

        def add_up(share: list[_Block]) -> np.ndarray:
            total = np.zeros_like(gradient)
            for block in share:
                some = weights[block.rows] if len(weights) else weights
                logs[block.rows] = self._contract(params, block, some, total)
            return total

        for total in spread(add_up, self._shares):
            gradient += total
        return logs

    def _contract(
        self, params: np.ndarray, block: _Block, weights: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        logs = np.empty(len(block.rows))
        contract(
            params, self._shapes, self._parts, block.rule, *block.patterns, weights, logs, gradient
        )
        return logs
