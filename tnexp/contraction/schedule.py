"""The order in which a network is contracted.

The bonds are the points of a tree, and each site's core joins two of them. The *trunk* leads from
the root to the last site. One walk goes down it and one comes up, each taking in the side branches
that it passes, and they stop at the bond where they meet.

    root ──0──▶ • ──3──▶ • ◀──4── • ◀──5── •       down   start, 0, 2, 1, product, 3
                ▲                                  up     start, 5, 4
                └──1── • ◀──2── •

A chain has only its trunk.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

# A step's fields. It carries a message across a SITE, UPWARD or not. Its input lies FIRST steps
# back, and its result waits in a SLOT.
# A product is the RUN-th in a row at its bond, and OPEN if another follows.
SITE, UPWARD, FIRST, SECOND, SLOT, RUN, OPEN = range(7)
# In place of a site: the message of ones, or the elementwise product of FIRST and SECOND.
START, PRODUCT = -1, -2


class Schedule(NamedTuple):
    """Both walks in full, and (side, bond of the trunk) their last steps if they meet there."""

    steps: np.ndarray
    stops: np.ndarray


def _walk(moves: Iterable[tuple[int, bool]], above: tuple[int, ...], side: int) -> np.ndarray:
    """The steps that cross each site of `moves`, upward or not. The sides share no slot."""
    steps = [[START, 0, 0, 0, side, 0, False]]
    waiting: dict[int, int] = {}  # for a bond, the step whose message has arrived there

    def add(site: int, upward: bool, first: int, second: int) -> int:
        taken = {steps[step][SLOT] for step in (0, first, second, *waiting.values())}
        slot = next(slot for slot in count(side, 2) if slot not in taken)
        run = steps[first][RUN] + 1 if site == PRODUCT else 0
        steps[first][OPEN] = run > 1
        steps.append([site, upward, len(steps) - first, len(steps) - second, slot, run, 0])
        return len(steps) - 1

    for site, upward in moves:
        source, target = (site, above[site]) if upward else (above[site], site)
        step = add(site, upward, waiting.pop(source, 0), 0)
        if target in waiting:
            step = add(PRODUCT, upward, waiting.pop(target), step)
        waiting[target] = step
    return np.array(steps)


@lru_cache(maxsize=64)
def schedule_of(above: tuple[int, ...]) -> Schedule:
    """For sites in depth-first order, where `above` holds each one's parent, or -1."""
    trunk = [len(above) - 1]
    while trunk[-1] >= 0:
        trunk.append(above[trunk[-1]])
    trunk.reverse()
    moves = []
    for top, low in pairwise(trunk):
        moves += [*((site, True) for site in range(low - 1, top, -1)), (low, False)]
    down = _walk(moves, above, 0)
    up = _walk(((site, True) for site in reversed(range(len(above)))), above, 1)
    # At a bond, the down walk has not yet crossed the trunk's next site, and the up walk just has.
    downs, ups = (np.flatnonzero(np.isin(walk[:, SITE], trunk[1:])) for walk in (down, up))
    stops = [np.append(downs, len(down)) - 1, np.append(ups[::-1], 0) + len(down)]
    return Schedule(np.concatenate([down, up]), np.array(stops))
