"""The tasks, and the work of a cell."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnexp.api import model_file
from tnexp.api.operator import LabelledOperator
from tnexp.errors import InputError
from tnexp.runner.cells import Outcome

# The classifier sees this many cells to each side.
_WINDOW = 6


class Task(NamedTuple):
    """An elementary automaton whose neighbours lie `reach` away, or without a `rule` a running sum.

    A cell that lacks a neighbour sees 0 there. A share `noise` of the outputs is flipped.
    """

    rule: int | None
    reach: int
    noise: float

    @classmethod
    def named(cls, name: str) -> Task:
        found = re.fullmatch(r"(?:parity|rule(\d+)(?:-range([1-9]))?)(-noisy)?", name)
        if not found or int(found[1] or 0) > 255:
            raise InputError(
                f"unknown task {name!r}; choose as in rule30, rule153-range5 or parity-noisy"
            )
        return cls(int(found[1]) if found[1] else None, int(found[2] or 1), 0.05 * bool(found[3]))

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        if self.rule is None:
            return inputs.cumsum(axis=1) % 2
        wide = np.pad(inputs, [(0, 0), (self.reach, self.reach)])
        return (
            self.rule >> (4 * wide[:, : -2 * self.reach] + 2 * inputs + wide[:, 2 * self.reach :])
            & 1
        )


def _windows(inputs: np.ndarray) -> np.ndarray:
    wide = np.pad(inputs, [(0, 0), (_WINDOW, _WINDOW)], constant_values=-1)
    return np.lib.stride_tricks.sliding_window_view(wide, 2 * _WINDOW + 1, axis=1).reshape(
        inputs.size, -1
    )


def solve(
    task: Task, cells: int, counts: tuple[int, int], rank: int | None, _parents: Sequence[bytes],
    rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    """Errors are shares of the cells, against the clean outputs. The NLL is for each noisy one.

    `noise_entropy` is that of the flips as they fell in the test outputs.
    """
    from scipy.stats import entropy
    from sklearn.ensemble import RandomForestClassifier

    train, test = (rng.integers(2, size=(count, cells)) for count in counts)
    taught, wanted = (task.outputs(x) ^ (rng.random(x.shape) < task.noise) for x in (train, test))
    fitted = LabelledOperator.fit(train, taught, rank, int(rng.integers(2**31)))
    inputs, clean = fitted.encode(test), task.outputs(test)
    logs = fitted.operator.log_prob(inputs, fitted.encode_outputs(wanted, inputs))
    rival = RandomForestClassifier(30, min_samples_leaf=10, max_features=None, random_state=0)
    guesses = rival.fit(_windows(train), taught.ravel()).predict(_windows(test))
    row = {
        "rank": fitted.operator.rank,
        "test_error": float(
            np.mean(fitted.outputs.decode(fitted.operator.predict(inputs)) != clean)
        ),
        "test_nll": float(-logs.mean() / cells),
        "noise_entropy": float(entropy(np.bincount((wanted != clean).ravel()))),
        "classifier_error": float(np.mean(guesses != clean.ravel())),
    }
    return Outcome(row, model_file.dump(fitted))
