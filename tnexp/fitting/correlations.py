"""Giving a fit back the correlations of its numbers.

Smoothing and early stopping weaken them, by a fifth on 500 rows. An NLL hardly shows that, but a
regression on imputed or synthetic rows does. So the fit is nudged until its samples have the same
clear correlations as the rows. Gaps count as the fit fills them, as in EM, so it does not matter
if they depend on the known cells.
"""

import numpy as np
from scipy.special import ndtri

from tnexp.data.rows import Rows
from tnexp.fitting import policy
from tnexp.fitting.nudges import nudging
from tnexp.models.mixture import Mixture
from tnexp.models.sampling import completed, sample

# A step moves a correlation only part of the way, since states and gaps are hidden. So it aims
# this much further.
_STEPS, _BEYOND = 6, 3.0
# Correlations are measured on this many rows or this many scores, and other rows carry the steps.
_MEASURED, _CELLS, _CARRYING = 12_000, 160_000, 8000
# A correlation is clear at this many standard errors. The most pairs, and scores, that count.
_CLEAR, _PAIRS, _SCORES = 3, 150, 100
# A label has a score of its own if it holds this share of its column.
_COMMON = 0.1
# Keeps the steps short where moments are nearly the same thing.
_RIDGE = 0.15


def _scores(rows: Rows) -> list[tuple[int, np.ndarray]]:
    """Columns, ordered ones first, with a standard score for each label and a last 0 for a gap.

    An ordered column has its normal scores, and any other an indicator for each common label.
    """
    found = []
    for column in sorted(range(len(rows.sizes)), key=lambda k: k not in rows.ordered):
        shares = (counts := rows.counts([column])) / (counts.sum() or 1)
        tables = [np.arange(len(shares)) == k for k in np.flatnonzero(shares >= _COMMON)]
        if column in rows.ordered:
            tables = [ndtri((shares.cumsum() - shares / 2).clip(1e-3, 1 - 1e-3))]
        for table in tables[: len(shares) - 1]:
            if (spread := np.sqrt(shares @ (centred := table - shares @ table) ** 2)) > 0.1:
                found.append((column, np.append(centred / spread, 0).astype(np.float32)))
    return found


def _lost(rows: Rows, column: int) -> float:
    """The variance of a column's normal score that lies within its bins."""
    if column not in rows.wide:
        return 0.0
    shares = (counts := rows.counts([column])) / counts.sum()
    widths = np.diff(ndtri(np.cumsum([0, *shares]).clip(1e-3, 1 - 1e-3)))
    return float((shares * widths**2)[rows.wide[column]].sum()) / 12


def with_correlations(mixture: Mixture, rows: Rows, rng: np.random.Generator) -> Mixture:
    """Only a non-negative fit to a table with numbers changes, and not one that has targets."""
    simple = all(member.family.nonnegative and member.rank > 1 for member in mixture.members)
    if rows.targets or not (simple and policy.has_numbers(rows)):
        return mixture
    if not 1 < len(scores := _scores(rows)) <= _SCORES:
        return mixture
    columns = np.array([column for column, _ in scores])

    def scored(codes: np.ndarray) -> np.ndarray:
        return np.array([table[codes[:, column]] for column, table in scores])

    count = max(_MEASURED, _CELLS // len(scores))
    ends = np.cumsum([0, *rows.weights]) * count / rows.total + rng.random()
    rows = rows.take((copies := np.diff(ends.astype(int))) > 0)
    real = scored(np.repeat(rows.codes, copies := copies[copies > 0], axis=0))
    strength = np.abs(np.triu(real @ real.T)) / count * min(rows.worth, count) ** 0.5
    strength *= np.isin(columns, list(rows.ordered))[:, None] & (columns[:, None] != columns)
    order = np.argsort(-strength, axis=None)[: min(_PAIRS, (strength > _CLEAR).sum())]
    if not len(order):
        return mixture
    first, second = np.unravel_index(order, strength.shape)

    def moments(each: np.ndarray) -> np.ndarray:
        """The clear products, and what keeps each column's own mean and spread in place."""
        return np.vstack([each[first] * each[second], each, each**2], dtype=np.float32)

    carried = moments(scored(some := sample(mixture, _CARRYING, rng)))
    carried -= carried.mean(axis=1, keepdims=True)
    spread = carried @ carried.T / _CARRYING
    inverse = np.linalg.inv(spread + _RIDGE * np.eye(len(spread)))
    chance = (inverse * spread).sum() / count
    # Bins lose some of a correlation, and a draw within them loses as much again. Making up for
    # that is out of reach as the correlation nears 1.
    lost, products = np.array([_lost(rows, k) for k in columns]), moments(real).mean(axis=1)
    extra, products = np.zeros(len(spread)), products[: len(order)]
    extra[: len(order)] = (lost[first] + lost[second]) * products * (1 - products**4).clip(0)
    nudged, pull, shorts, aims = nudging(mixture, some), np.zeros(len(spread)), [], []
    for step in range(_STEPS):
        filled, drawn = completed(mixture, rows.codes, rng, copies), sample(mixture, count, rng)
        short = moments(scored(filled)).mean(axis=1) - moments(scored(drawn)).mean(axis=1)
        shorts.append(short := short + extra)
        aims.append(pull + _BEYOND * inverse @ short)
        overlaps = np.array(shorts) @ inverse @ np.transpose(shorts)
        if not step and overlaps[0, 0] < 1.5 * chance:
            break  # chance alone makes such a difference
        # Anderson's method: the blend of all steps so far whose shortfalls would cancel best.
        blend = np.linalg.solve(overlaps + 0.1 * chance * np.eye(len(shorts)), np.ones(len(shorts)))
        mixture = nudged(1 + (pull := blend @ np.array(aims) / blend.sum()) @ carried)
    return mixture
