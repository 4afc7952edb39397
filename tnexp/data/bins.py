"""Numbers as bins, and bins as numbers again."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

# The quantiles that a bin keeps. Those near the ends stop an outlier from stretching many draws.
_KNOTS = np.array([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])
_MEDIAN = 3
# The two outer bins are the widest, so if they have this many rows, this share is cut off.
_TAIL_ROWS, _TAIL = 12, 0.3
# The least and the greatest power with which a tail is taken to fall.
_POWERS = 2, 8


def bin_count(rows: float) -> int:
    """Finer bins lose less of a number, and each needs rows to be learnt from."""
    return int(np.clip(round(math.sqrt(rows)), 12, 64))


def place_of(chances: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """For each distribution in `chances` (row, bin): a quantile's bin, and its level in that."""
    totals = chances.cumsum(axis=1)
    wanted, rows = level * totals[:, -1], np.arange(len(chances))
    codes = (totals < wanted[:, None]).sum(axis=1)
    beyond = (totals[rows, codes] - wanted) / chances[rows, codes].clip(1e-300)
    return codes, (1 - beyond).clip(0, 1)


def _precision(values: np.ndarray) -> tuple[int | None, float]:
    """The most decimals that a value has, and the step of the grid that all lie on."""
    for decimals in range(16):
        if np.abs(values).max() * 10.0**decimals > 2**50:
            break
        if (np.round(values, decimals) == values).all():
            units = np.rint(values * 10.0**decimals).astype(np.int64)
            return decimals, int(np.gcd.reduce(units - units[0])) / 10**decimals
    return None, 0.0


@dataclass(frozen=True)
class Bins:
    """Bin k holds the numbers above edge k - 1, up to edge k.

    knots  for each bin, a few quantiles of its values, from the least to the greatest
    step   the values lie this far apart, or a multiple of it; 0 if they have full precision
    """

    edges: Sequence[float]
    knots: Sequence[Sequence[float]]
    means: Sequence[float]
    decimals: int | None
    step: float

    @classmethod
    def fit(
        cls, values: np.ndarray, counts: np.ndarray, weights: np.ndarray, most: int | None
    ) -> Bins:
        """For sorted, distinct `values`. A frequent one is alone, and the rest share quantiles.

        One more bin at each end holds what lies outside all of them.
        """
        total, alone = most or bin_count(counts.sum()), np.zeros(len(values), bool)
        shared = total
        for _ in range(2):  # a value may also be frequent among the rest
            alone |= (weights * shared >= weights[~alone].sum()) & (counts > 1)
            shared = max(1, min(total - alone.sum(), most or bin_count(counts[~alone].sum())))
        alone |= len(values) <= total
        rest = np.where(alone, 0, weights)
        levels = (rest.cumsum() - rest / 2) * shared / (rest.sum() or 1)
        quantile = levels.astype(int)
        if most is None and counts[~alone].sum() >= _TAIL_ROWS * shared:
            quantile += (levels > _TAIL).astype(int) + (levels > shared - _TAIL)
        starts = np.flatnonzero((np.diff(quantile) != 0) | alone[1:] | alone[:-1]) + 1
        # An unseen number beside a frequent value belongs with the rare ones.
        tight = alone[starts] & ~alone[starts - 1]
        edges = np.where(tight, np.nextafter(values[starts], -np.inf), values[starts - 1]).tolist()
        groups = list(zip(np.split(values, starts), np.split(weights, starts), strict=True))
        knots = [
            np.quantile(v, _KNOTS, weights=w, method="inverted_cdf").tolist() for v, w in groups
        ]
        means = [float(v @ (w / w.sum())) for v, w in groups]
        low, high = float(values[0]), float(values[-1])
        return cls(
            [math.nextafter(low, -math.inf), *edges, high],
            [[low] * len(_KNOTS), *knots, [high] * len(_KNOTS)], [low, *means, high],
            *_precision(values),
        )  # fmt: skip

    @classmethod
    def between(cls, edges: Sequence[float]) -> Bins:
        """Where only edges are known, values lie evenly between them, and at the outer ones."""
        decimals, _ = _precision(np.array(edges, float))
        step = 0.0 if decimals is None else 10.0**-decimals
        above = [max(edge + step, math.nextafter(edge, math.inf)) for edge in edges]
        ends = zip([edges[0], *above], [*edges, above[-1]], strict=True)
        knots = [np.interp(_KNOTS, (0, 1), pair).tolist() for pair in ends]
        return cls(edges, knots, np.mean(knots, axis=1).tolist(), decimals, step)

    def __post_init__(self) -> None:
        if np.shape(self.knots) != (len(self), len(_KNOTS)) or len(self.means) != len(self):
            raise ValueError("its bins are inconsistent")

    def __len__(self) -> int:
        return len(self.edges) + 1

    @property
    def has_outside(self) -> bool:
        """Whether the two outer bins held no value."""
        return self.knots[0][0] > self.edges[0]

    @property
    def wide(self) -> np.ndarray:
        """The bins that hold more than one value."""
        return np.flatnonzero(np.ptp(self.knots, axis=1))

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        """At the precision of the values."""
        origin, step = self.knots[0][0], self.step
        numbers = origin + np.rint((numbers - origin) / step) * step if step else numbers
        return numbers if self.decimals is None else np.round(numbers, self.decimals) + 0.0

    def _at(self, codes: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Each bin's quantile at its level; in an outer one, the nearest value that was seen."""
        axis = 2.0 * np.arange(len(self))[:, None] + _KNOTS  # all bins along one axis
        return self.rounded(np.interp(2.0 * codes + levels, axis.ravel(), np.ravel(self.knots)))

    def _inward(self, low: float, high: float) -> np.ndarray:
        """The limits, moved inward to the nearest numbers that the column could hold."""
        limits = np.array([low, high])
        if not self.step:
            return limits
        limits = limits.clip(self.knots[0][0] - self.step, self.knots[-1][-1] + self.step)
        near, inward = self.rounded(limits), np.array([1, -1])
        return self.rounded(near + self.step * inward * ((near - limits) * inward < 0))

    def span(self, low: float, high: float) -> np.ndarray:
        """(2, bin): the levels between which a bin's quantiles lie from `low` to `high`."""
        ends = self._inward(low, high) + np.array([-0.5, 0.5]) * self.step
        ends = np.nextafter(ends, [-np.inf, np.inf])
        levels = np.array([np.interp(ends, knots, _KNOTS) for knots in self.knots]).T
        return np.maximum(levels, levels[0])

    def share_of_one(self, code: int) -> float:
        """What one value counts for in its bin. Without a grid, it stands for all of the bin."""
        knots = self.knots[code]
        return 1 / round(1 + (knots[-1] - knots[0]) / self.step) if self.step else 1.0

    def draw(
        self, codes: np.ndarray, rng: np.random.Generator, low: float = -math.inf,
        high: float = math.inf,
    ) -> np.ndarray:  # fmt: skip
        """A number within the limits from each of these bins. A code beyond is the last bin."""
        codes = np.minimum(codes, len(self) - 1)
        starts, ends = self.span(low, high)
        levels = starts[codes] + (ends - starts)[codes] * rng.random(len(codes))
        return self._at(codes, levels).clip(*self._inward(low, high))

    def quantile(self, chances: np.ndarray, level: float) -> np.ndarray:
        """Of each distribution in `chances` (row, bin)."""
        return self._at(*place_of(chances, level))

    def remoteness(self, numbers: np.ndarray) -> np.ndarray:
        """In nats, how much rarer than the middle of the first or last bin a number beyond it is.

        A bin cannot tell 90 from 900. So each tail is taken as a power law from the middle bin,
        with the power that the outermost bin's own spread suggests (Hill, 1975).
        """
        knots, nats = np.array(self.knots), np.zeros(len(numbers))
        centre, outer = knots[len(self) // 2, _MEDIAN], int(self.has_outside)
        for inner, middle in knots[outer, [-1, _MEDIAN]], knots[-1 - outer, [0, _MEDIAN]]:
            if middle != centre:
                steepest = 2 ** (-1 / _POWERS[1])
                ratio = np.clip(
                    (inner - centre) / (middle - centre), 2 ** (-1 / _POWERS[0]), steepest
                )
                nats -= np.log(np.fmax((numbers - centre) / (middle - centre), 1)) / np.log2(ratio)
        return nats

    def names(self, write: Callable[[np.ndarray], list[str]]) -> list[str]:
        """Each bin's least and greatest value."""
        lows, highs = (write(np.array(self.knots)[1:-1, end]) for end in (0, -1))
        inner = [a if a == b else f"{a} to {b}" for a, b in zip(lows, highs, strict=True)]
        return [f"below {lows[0]}", *inner, f"above {highs[-1]}"]
