"""Where an operator's training begins: each output from the inputs near it, by counting.

An operator holds such a model exactly. Its bond carries the inputs that one side has and the other
needs; those that lie ahead are guessed, and checked on arrival.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from tnexp.data.rows import MISSING, mean_nll
from tnexp.models.operator import Operator, places

# Imagined sequences for each combination of the inputs in a window.
_SMOOTHING = 0.5


class Pairs(NamedTuple):
    """`inputs` and `outputs` (sequence, position), and the `sizes` of their two alphabets."""

    inputs: np.ndarray
    outputs: np.ndarray
    sizes: tuple[int, int]

    def take(self, rows: np.ndarray) -> Pairs:
        return Pairs(self.inputs[rows], self.outputs[rows], self.sizes)

    def combined(self, positions: list[int]) -> np.ndarray:
        """One number for each sequence's inputs at these positions."""
        return self.inputs[:, positions] @ self.sizes[0] ** np.arange(len(positions))


class Window(NamedTuple):
    """It reaches `back` and `ahead`, and if `cyclic` round the ends.

    If `shared`, all positions that are not near an end have one core.
    """

    back: int
    ahead: int
    cyclic: bool = False
    shared: bool = True

    @classmethod
    def within(cls, reach: int, length: int) -> Iterator[Window]:
        """Those whose bond carries no more than `reach` inputs, the narrowest first."""
        for width in range(min(reach, length - 1) + 1):
            rounds = [False] + [True] * (0 < 2 * width <= reach)
            for back, cyclic, shared in product(range(width + 1), rounds, (True, False)):
                yield cls(back, width - back, cyclic, shared)

    @property
    def carried(self) -> int:
        return (self.back + self.ahead) * (1 + self.cyclic)

    def _places(self, length: int) -> np.ndarray:
        count = 2 * max(1, self.back + self.ahead) + 1
        return places(min(count, length) if self.shared else length, length)

    def _seen(self, position: int, length: int) -> list[int]:
        around = range(position - self.back, position + self.ahead + 1)
        return [k % length for k in around if self.cyclic or 0 <= k < length]

    def tables(self, data: Pairs) -> list[np.ndarray]:
        """For each position, (inputs, output): probabilities.

        The two outer positions may have rules of their own. They start from the others' counts.
        """
        (size, labels), length, counts = data.sizes, data.inputs.shape[1], []
        for position, outputs in enumerate(data.outputs.T):
            cells = data.combined(seen := self._seen(position, length)) * labels + outputs
            found = np.bincount(cells[outputs != MISSING], minlength=size ** len(seen) * labels)
            counts.append(found.reshape(-1, labels))
        whole = [k for k in range(length) if len(counts[k]) == size ** (self.back + self.ahead + 1)]
        pooled, tables = _smoothed(np.sum([counts[k] for k in whole], axis=0), 1 / labels), []
        for position, own in enumerate(counts):
            alike = self.shared and 0 < position < length - 1
            prior = pooled if position in whole else 1 / labels
            tables.append(pooled if alike and position in whole else _smoothed(own, prior))
        return tables

    def nll(self, tables: list[np.ndarray], data: Pairs) -> float:
        """For each output."""
        seen = (data.combined(self._seen(k, len(tables))) for k in range(len(tables)))
        chances = [t[x, y] for t, x, y in zip(tables, seen, data.outputs.T, strict=True)]
        return mean_nll(np.log(chances), data.outputs.T != MISSING)

    def operator(self, data: Pairs) -> Operator:
        tables, (size, labels), cores = self.tables(data), data.sizes, []
        length = len(tables)
        needs = [(k, other) for k in range(length) for other in self._seen(k, length)]

        def crossing(cut: int) -> list[int]:
            return sorted({other for k, other in needs if (k < cut) != (other < cut)})

        for k in np.unique(self._places(length), return_index=True)[1].tolist():
            groups = crossing(k), [k], crossing(k + 1), self._seen(k, length)
            involved = sorted({position for group in groups for position in group})
            grid = np.indices((size,) * len(involved)).reshape(len(involved), -1).T
            every = Pairs(grid, grid, data.sizes)
            a, x, b, seen = (every.combined(list(map(involved.index, group))) for group in groups)
            cores.append(np.zeros((size ** len(groups[0]), labels, size, size ** len(groups[2]))))
            cores[-1][a, :, x, b] = tables[k][seen]
        return Operator(cores)


def _smoothed(counts: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    return np.asarray(
        (counts + _SMOOTHING * prior) / (counts.sum(axis=1, keepdims=True) + _SMOOTHING)
    )
