"""Smoothing an ordered column across its neighbouring bins, so that many bins work on few rows.

Each hidden state gets a bell of its own width, by Silverman's rule: `blur` times its spread over
the bins, over the fifth root of its rows. So a state that follows a number closely stays sharp.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from tnexp.contraction.jit import inlined, jit
from tnexp.data.rows import Rows
from tnexp.models.network import TensorNetwork

# For each ordered column, (from, to): the share of a bell's weight that may take that way.
Ways = Mapping[int, np.ndarray]
# A spike, such as 0 in a column of gains, holds this share of the rows, and this many times as
# many as the bins around it. It says nothing about them.
_SPIKE_SHARE, _SPIKE_HEIGHT = 0.1, 8
# The least spread of a state, in bins.
_SPREAD = 0.5


def ways(rows: Rows) -> Ways:
    """Two labels trade equal weights, so the column's own distribution stays as it is."""
    found = {}
    for column, runs in rows.ordered.items():
        if len(runs) < 3:
            continue
        counts = rows.counts([column])
        padded = np.pad(counts, 2, mode="reflect")
        around = np.median([padded[:-4], padded[1:-3], padded[3:-1], padded[4:]], axis=0)
        spikes = (counts > _SPIKE_HEIGHT * around) & (counts > _SPIKE_SHARE * counts.sum())
        runs = np.cumsum([0, *(spikes[1:] | spikes[:-1] | (runs[1:] != runs[:-1]))])
        flows = (runs[:, None] == runs) * np.minimum(counts[:, None], counts)
        found[column] = flows / np.where(counts > 0, counts, 1)[:, None]
    return found


@inlined
def _ring(counts: np.ndarray, blur: float, rows: float, bell: np.ndarray) -> int:
    """Fill `bell` for a state with these shares of all `rows`. Returns its reach to each side."""
    total = first = second = 0.0
    for x in range(len(counts)):
        total, first, second = total + counts[x], first + x * counts[x], second + x * x * counts[x]
    variance = max(0.0, second / total - (first / total) ** 2) if total > 0.0 else 0.0
    width = blur * math.sqrt(variance + _SPREAD**2) / (total * rows + 1) ** 0.2
    reach, whole = min(int(3.5 * width), len(counts) - 1), 0.0
    for k in range(2 * reach + 1):
        bell[k] = math.exp(-0.5 * ((k - reach) / width) ** 2)
        whole += bell[k]
    for k in range(2 * reach + 1):
        bell[k] /= whole
    return reach


@jit
def _spread(counts: np.ndarray, way: np.ndarray, blur: float, rows: float) -> np.ndarray:
    """`counts` (state, label, anything), blurred by the bell of each state."""
    states, size, lanes = counts.shape
    bell, totals, out = np.empty(2 * size), np.empty(size), counts.copy()
    for state in range(states):
        for x in range(size):
            totals[x] = 0.0
            for n in range(lanes):
                totals[x] += counts[state, x, n]
        reach = _ring(totals, blur, rows, bell)
        for x in range(size):
            gone = 0.0
            for y in range(max(0, x - reach), min(size, x + reach + 1)):
                share = way[x, np.uint64(y)] * bell[np.uint64(y - x + reach)]
                gone += share
                if lanes == 1:
                    out[state, np.uint64(y), 0] += share * counts[state, x, 0]
                for n in range(lanes if lanes > 1 else 0):
                    out[state, np.uint64(y), n] += share * counts[state, x, n]
            for n in range(lanes):
                out[state, x, n] = max(0.0, out[state, x, n] - gone * counts[state, x, n])
    return out


def blurring(
    like: TensorNetwork, found: Ways, blur: float, rows: float
) -> Callable[[np.ndarray], np.ndarray]:
    """A function that spreads EM's counts in place. They lie like the parameters, per row."""
    places = [(like.layout.shapes[like.topology.sites[k]].tolist(), found[k]) for k in found]

    def spread(counts: np.ndarray) -> np.ndarray:
        for (left, size, _, right, offset), way in places if blur else ():
            core = counts[offset : offset + left * size * right].reshape(left, size, right)
            core = core.T if right > 1 else core  # a leaf has its parent's states
            new = _spread(old := np.ascontiguousarray(core), way, blur, rows)
            # Unequal bells would move the column's own distribution.
            back = np.einsum("sxn->x", old) / (np.einsum("sxn->x", new) + 1e-300)
            np.multiply(new, back[:, None], out=core)
        return counts

    return spread


def jittered(rows: Rows, found: Ways, blur: float, rng: np.random.Generator) -> Rows:
    """For a family without counts: half of each row's weight goes to a copy that has moved."""
    if not (found and blur):
        return rows
    moved = rows.codes.copy()
    for column, way in found.items():
        shares = np.diag(rows.counts([column]) / rows.total)  # all rows are of one state
        for label, flows in enumerate(_spread(shares[None], way, blur, rows.total)[0].T):
            if (here := rows.codes[:, column] == label).any():
                moved[here, column] = rng.choice(len(way), here.sum(), p=flows / flows.sum())
    codes, weights = np.concatenate([rows.codes, moved]), np.tile(rows.weights / 2, 2)
    return replace(rows, codes=codes, weights=weights, each=None)
