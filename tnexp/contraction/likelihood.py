"""The one likelihood: log-probabilities of weighted rows under a chain, and their gradient."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from tnexp.contraction.kernel import LINEAR, PURIFIED, SQUARED, contract
from tnexp.contraction.threads import spread
from tnexp.contraction.trees import Trees, build_trees

# Rows are contracted in blocks whose tape holds about this many numbers.
_TAPE = 3 * 2**20
# The blocks' gradients are summed in this many fixed shares, whatever the number of cores.
_SHARES = 8
# From this many cells on there is an even number of blocks, so that cores can share them.
_WORTH_SHARING = 20_000
_NO_WEIGHTS = np.empty(0)


class Layout:
    """How a chain's cores lie in one real vector, and how they give a row its value.

    `shapes` has a row per site: the core's four axes, then its offset in the vector.
    `parts` is 2 where complex entries lie there as pairs.
    """

    def __init__(self, cores: Sequence[np.ndarray], squared: bool) -> None:
        self.squared = squared
        self.parts = 2 if np.iscomplexobj(cores[0]) else 1
        axes = np.array([core.shape for core in cores])
        self.lengths = self.parts * axes.prod(axis=1)
        self.shapes = np.column_stack([axes, self.lengths.cumsum() - self.lengths])
        self.sizes = self.shapes[:, 1]

    def pack(self, cores: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([core.ravel() for core in cores]).view(np.float64)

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
            terms = (self.shapes[:, 2] * (self.sizes if gaps else 1)).max()
            per_row = (bonds**2).sum() + terms * bonds.max() ** 2
        else:
            per_row = bonds.sum()
        return min(2048, max(32, int(_TAPE / (self.parts * per_row))))


class _Block(NamedTuple):
    rows: np.ndarray
    rule: int
    trees: Trees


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


def _contract(
    layout: Layout, params: np.ndarray, block: _Block, weights: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    logs = np.empty(len(block.rows))
    contract(params, layout.shapes, layout.parts, block.rule, *block.trees, weights, logs, gradient)
    return logs


def log_values(layout: Layout, members: Sequence[np.ndarray], codes: np.ndarray) -> np.ndarray:
    """log T(row) for `codes` (row, site), where T is summed over the parameter vectors `members`.

    A cell of -1 is summed over its symbols.
    """
    logs = np.empty(len(codes))

    def score(piece: tuple[np.ndarray, int]) -> None:
        rows, rule = piece
        block = _Block(rows, rule, build_trees(codes[rows], layout.sizes))
        each = [_contract(layout, params, block, _NO_WEIGHTS, _NO_WEIGHTS) for params in members]
        logs[rows] = reduce(np.logaddexp, each)

    spread(score, _split(layout, codes))
    return logs


class Likelihood:
    """Rows prepared for many evaluations by chains of one layout."""

    def __init__(self, layout: Layout, codes: np.ndarray) -> None:
        self.layout = layout
        blocks = [
            _Block(rows, rule, build_trees(codes[rows], layout.sizes))
            for rows, rule in _split(layout, codes)
        ]
        self._shares = [blocks[k::_SHARES] for k in range(min(_SHARES, len(blocks)))]
        self._count = len(codes)

    def logs(self, params: np.ndarray) -> np.ndarray:
        """Each log T(row), without the gradient."""
        logs = np.empty(self._count)
        for share in self._shares:
            for block in share:
                logs[block.rows] = _contract(self.layout, params, block, _NO_WEIGHTS, _NO_WEIGHTS)
        return logs

    def __call__(self, params: np.ndarray, weights: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Return each log T(row), and add Σ weight · ∇ log T(row) to `gradient`.

        For a complex entry the pair holds the derivatives by its real and imaginary parts, which
        is twice the Wirtinger derivative by its conjugate.
        """
        if len(self._shares) == 1:
            return _contract(self.layout, params, self._shares[0][0], weights, gradient)
        logs = np.empty(len(weights))

        def add_up(share: list[_Block]) -> np.ndarray:
            total = np.zeros_like(gradient)
            for block in share:
                logs[block.rows] = _contract(self.layout, params, block, weights[block.rows], total)
            return total

        for total in spread(add_up, self._shares):
            gradient += total
        return logs
