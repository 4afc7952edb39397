"""Simple hidden Markov models: jittered, one is EM's start, and as it is, what smoothing pulls to.

A state is a *class*, which seldom changes from a column to the next, and a *level*, which stands
for a group of its own column's labels.

    sticky   only classes: near a mixture of independent columns
    mixed    classes of a few levels each: near a mixture of Markov models
    symbols  only levels: near one Markov model
"""

import numpy as np

from tnexp.fitting.prepared import Prepared
from tnexp.models.network import TensorNetwork
from tnexp.structure.dependence import grouped

STARTS = MIXED, STICKY, SYMBOLS = "mixed", "sticky", "symbols"
# The chance of keeping the class, in a start and in the prior.
_STAY, _PRIOR_STAY = 0.97, 0.67
# At the start, each class leans this much to one of a few groups of a target's labels.
_LEANING, _TARGET_GROUPS = 20, 8


def simple_hmm(
    blank: TensorNetwork, data: Prepared, start: str, rng: np.random.Generator | None = None
) -> TensorNetwork:
    """With `rng` the start, and without it the prior."""
    topology, cores = blank.topology, {}
    shapes = dict(zip(topology.columns, blank.shapes, strict=True))
    hidden = dict(zip(topology.owners, range(topology.width, len(shapes)), strict=True))
    few = min(int(np.median(data.rows.sizes)), round(blank.rank**0.5 / 1.4)) if rng else 1
    most = {STICKY: 1, MIXED: max(few, 1), SYMBOLS: blank.rank}[start]
    classes, stay = blank.rank // most, _STAY if rng else _PRIOR_STAY
    for column, marginal in enumerate(data.marginals):
        if not rng:  # a flatter prior, or a rare label would pay for its rarity twice
            marginal = np.sqrt(marginal) / np.sqrt(marginal).sum()
        left, _, _, right = shapes[hidden.get(column, column)]
        leaf = column not in hidden and topology.sites[column] in topology.leaves
        states = np.arange(left if leaf else right)
        emissions = np.tile(marginal[:, None], len(states))
        same = (np.arange(left)[:, None] - states) % min(classes, left, len(states)) == 0
        moving = stay * same / same.sum(axis=1, keepdims=True) + (1 - stay) / len(states)
        if most > 1 and not leaf:
            groups = grouped(marginal, min(most, len(states)), column in data.rows.ordered)
            inside = groups[:, None] == (levels := states // classes % (groups.max() + 1))
            shares, sharp = marginal @ inside, 0.99 if start == SYMBOLS else 0.5
            emissions *= 1 - sharp + sharp * inside / shares
            copies = np.bincount(levels)[levels]
            moving *= shares / copies * (rng.gamma(4.0, size=moving.shape) if rng else 1)
        if rng and column in data.rows.targets:  # or the classes would follow other columns
            groups = grouped(marginal, min(classes, _TARGET_GROUPS), column in data.rows.ordered)
            emissions *= np.where(groups[:, None] == states % (groups.max() + 1), _LEANING, 1)
        emissions *= rng.gamma(4.0, size=emissions.shape) if rng else 1
        emissions /= emissions.sum(axis=0)
        moving = (moving / moving.sum(axis=1, keepdims=True))[:, None, None]
        if column in hidden:
            cores[hidden[column]] = moving
        as_leaf = leaf or column in hidden
        cores[column] = emissions.T[:, :, None, None] if as_leaf else moving * emissions[:, None]
    return blank.with_cores([cores[column] for column in topology.columns])
