"""Rows in blocks, ready for the kernel: what the layers above call."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tnexp.contraction.kernel import LINEAR, PURIFIED, SQUARED, contract
from tnexp.contraction.patterns import Patterns, by_site, find_patterns
from tnexp.contraction.schedule import schedule_of
from tnexp.contraction.threads import spread
from tnexp.data.rows import MISSING

# Rows are contracted in blocks whose tape holds this many numbers, and so stays in the cache. Each
# block loads all the cores, so for large ones it holds a multiple of their size, up to the limit.
_TAPE, _LONGEST_TAPE = 2**20, 2**24
# The multiple. A matrix step does so much with each number that shared nodes matter more.
_PER_PARAMETER = {LINEAR: 5, SQUARED: 5, PURIFIED: 100}
# The blocks' gradients are summed in this many fixed shares, whatever the number of cores.
_SHARES = 8
# From this many cells on there is an even number of blocks, so that cores can share them.
_WORTH_SHARING = 20_000
_NONE = np.empty(0)


class _Memory(threading.local):
    """Each thread's room for the kernel. Fresh pages would cost as much as the work on them."""

    def __init__(self) -> None:
        self.hold(0)

    def hold(self, count: int) -> None:
        """So many real numbers, from the start of a cache line."""
        numbers = np.empty(count + 8)
        numbers = numbers[-numbers.ctypes.data % 64 // 8 :][: count // 2 * 2]
        self.by_parts = {1: numbers, 2: numbers.view(complex)}


_memory = _Memory()


class Layout:
    """How a network's cores lie in one real vector, and how they give a row its value.

    shapes          a row for each site: the core's four axes, then its offset in the vector
    parts           2 where complex entries lie there as pairs
    columns, above  each site's column of the table, and its parent site
    offsets         may be given, so that sites share a core. The kernel adds up their gradients
    key             equal for layouts that can share a `Contraction`
    """

    def __init__(
        self, axes: Sequence[Sequence[int]], parts: int, squared: bool,
        columns: tuple[int, ...], above: tuple[int, ...], offsets: Sequence[int] = (),
    ) -> None:  # fmt: skip
        self.parts, self.squared, self.columns, self.above = parts, squared, columns, above
        self.lengths = parts * (shapes := np.array(axes)).prod(axis=1)
        self.shapes = np.column_stack([shapes, offsets or self.lengths.cumsum() - self.lengths])
        self._purified = shapes[:, 2].max() > 1
        self.key = np.concatenate([*self.shapes.T, columns, above, [parts, squared]]).tobytes()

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
        return PURIFIED if gaps or self._purified else SQUARED

    @cached_property
    def block_rows(self) -> dict[bool, int]:
        """How many rows, without gaps and with, fill a block's tape."""
        # Each site's step leaves a state, and so does a product for each leaf.
        ends = self.shapes[:-1][np.array(self.above[1:]) != np.arange(len(self.above) - 1), 0]
        bonds = np.concatenate([self.shapes[:, 3], ends, ends])

        def fitting(rule: int) -> int:
            tape = np.clip(_PER_PARAMETER[rule] * self.lengths.sum(), _TAPE, _LONGEST_TAPE)
            per_row = self.parts * (bonds**2 if rule == PURIFIED else bonds).sum()
            return min(2048, max(32, int(tape / per_row)))

        return {gaps: fitting(self.rule(gaps)) for gaps in (False, True)}

    @cached_property
    def normaliser(self) -> Contraction:
        """The row in which every cell is missing. Its value is Z."""
        return Contraction(self, np.full((1, len(self.columns)), MISSING))


class _Block(NamedTuple):
    rows: np.ndarray
    rule: int
    patterns: Patterns


def _split(layout: Layout, codes: np.ndarray, shared: bool) -> list[tuple[np.ndarray, int]]:
    """Each block's rows and rule. Where gaps change the rule, those rows form their own blocks."""
    has_gaps = (codes.min(axis=1) < 0) & layout.squared
    blocks = []
    for gaps in (False, True):
        if len(rows := np.flatnonzero(has_gaps == gaps)):
            count = math.ceil(len(rows) / layout.block_rows[gaps])
            if shared and len(rows) > 1 and len(rows) * codes.shape[1] >= _WORTH_SHARING:
                count += count % 2
            blocks += [(block, layout.rule(gaps)) for block in np.array_split(rows, count)]
    return blocks


class Contraction:
    """`codes` (row, column), prepared for many evaluations by networks of one layout.

    A missing cell is summed over its symbols. Unless `shared`, one core does all the work.
    """

    def __init__(self, layout: Layout, codes: np.ndarray, shared: bool = True) -> None:
        self.codes, self._shapes, self._parts = codes, layout.shapes, layout.parts
        schedule, sizes = schedule_of(layout.above), layout.shapes[:, 1]
        blocks = [
            _Block(rows, rule, find_patterns(schedule, by_site(codes[rows], layout.columns), sizes))
            for rows, rule in _split(layout, codes, shared)
        ]
        count = min(_SHARES if shared else 1, len(blocks))
        self._shares = [blocks[k::count] for k in range(count)]
        self._only = blocks[0] if len(blocks) == 1 else None

    def __call__(
        self, params: np.ndarray, weights: np.ndarray = _NONE, gradient: np.ndarray = _NONE
    ) -> np.ndarray:
        """Return each log T(row). With weights, add Σ weight · ∇ log T(row) to `gradient`.

        For a complex entry the pair holds the derivatives by its real and imaginary parts, which
        is twice the Wirtinger derivative by its conjugate.
        """
        if self._only:
            return self._contract(params, self._only, weights, gradient)
        logs = np.empty(len(self.codes))

        def add_up(share: list[_Block]) -> np.ndarray:
            total = np.zeros_like(gradient) if len(self._shares) > 1 else gradient
            for block in share:
                some = weights[block.rows] if len(weights) else weights
                logs[block.rows] = self._contract(params, block, some, total)
            return total

        for total in spread(add_up, self._shares):
            if total is not gradient:
                gradient += total
        return logs

    def weighed(
        self, params: np.ndarray, weigh: Callable[[np.ndarray], np.ndarray], gradient: np.ndarray
    ) -> None:
        """Add the gradient for weights that follow from the logs. One block goes out only once."""
        if block := self._only:
            weights = weigh(self._contract(params, block, _NONE, gradient))
            self._contract(params, block, weights, gradient, again=True)
        else:
            self(params, weigh(self(params)), gradient)

    def _contract(
        self, params: np.ndarray, block: _Block, weights: np.ndarray, gradient: np.ndarray,
        again: bool = False,
    ) -> np.ndarray:  # fmt: skip
        logs = np.empty(len(block.rows))
        while needed := contract(
            params, self._shapes, block.rule, *block.patterns, weights, logs, gradient,
            _memory.by_parts[self._parts], again,
        ):  # fmt: skip
            _memory.hold(self._parts * (needed + needed // 4))
        return logs
