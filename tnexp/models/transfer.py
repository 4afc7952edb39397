"""The transfer operator of a core: what it makes of an environment when its symbol is summed out.

An *environment* is all that lies to the right of a bond, summed: Σ u u† (bond, bond) over the
amplitudes u of a squared family, and else Σ u as (bond, 1). A `mirrored` core serves the left.
"""

import math
from typing import NamedTuple

import numpy as np

from tnexp.limits import require_memory

ONE = np.ones((1, 1))
# Environments of norm 1 that differ by less than this are the same.
_SAME = 1e-13


def mirrored(core: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(core.transpose(3, 1, 2, 0))


def across(core: np.ndarray, environment: np.ndarray, squared: bool) -> np.ndarray:
    """From the core's right bond to its left. Leading axes of the environment are kept."""
    half = core.reshape(-1, core.shape[3]) @ environment
    half = half.reshape(*environment.shape[:-2], len(core), -1)
    return half @ core.reshape(len(core), -1).conj().T if squared else half.sum(-1, keepdims=True)


def slope(core: np.ndarray, left: np.ndarray, right: np.ndarray, squared: bool) -> np.ndarray:
    """The gradient by the core of the number that it gives between two environments."""
    if not squared:
        return np.broadcast_to((left * right.T)[:, None, None], core.shape)
    half = (core.reshape(-1, core.shape[3]) @ right).reshape(len(core), -1)
    return 2 * (left.T @ half).reshape(core.shape)


def terms_of(environment: np.ndarray, squared: bool) -> np.ndarray:
    """(term, bond): the same as a message."""
    if not squared:
        return environment.T
    values, vectors = np.linalg.eigh(environment)
    return (vectors * np.sqrt(values.clip(0))).T


class Orbit(NamedTuple):
    """An environment after 0, 1, 2, ... steps, each of norm 1, as far as they do not repeat.

    growths  the log of the factor by which each had to be divided
    values   each one's number with a fixed environment from the other side
    period   the last so many follow again and again; 0 if the orbit was not followed so far
    """

    environments: list[np.ndarray]
    growths: np.ndarray
    values: np.ndarray
    period: int

    @classmethod
    def of(
        cls, core: np.ndarray, first: np.ndarray, other: np.ndarray, squared: bool, steps: int,
        keep: bool = True,
    ) -> Orbit:  # fmt: skip
        """Unless it is to `keep` them, there are no `environments`."""
        kept, growths, values, environment = [], [], [], first
        mark, marked, period, other = np.zeros_like(first), 0, 0, other.conj()
        for step in range(steps + 1):
            size = math.sqrt(np.vdot(environment, environment).real) or 1.0
            kept += [environment := environment / size] * keep
            growths.append(math.log(size))
            values.append(np.vdot(other, environment).real)
            if step and np.vdot(change := environment - mark, change).real < _SAME**2:
                period = step - marked
                break
            if step & (step - 1) == 0:  # Brent's search for a cycle
                mark, marked = environment, step
                needed = min(2 * step, steps) * keep * environment.nbytes
                require_memory(needed, f"a length of {steps:,}", "take a shorter one")
            environment = across(core, environment, squared)
        return cls(kept, np.array(growths), np.array(values), period)

    def places(self, steps: np.ndarray) -> np.ndarray:
        first = len(self.growths) - self.period
        return np.where(steps < first, steps, first + (steps - first) % max(1, self.period))

    def log_values(self, steps: np.ndarray) -> np.ndarray:
        """The logs of the `values` after so many steps, had nothing been divided."""
        places, turn = self.places(steps), self.growths[len(self.growths) - self.period :].sum()
        with np.errstate(divide="ignore"):
            logs = (self.growths.cumsum() + np.log(self.values.clip(0)))[places]
        return np.asarray(logs + (steps - places) // max(1, self.period) * turn)
