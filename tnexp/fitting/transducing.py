"""Fitting an operator to P(output | input): the best window, and then hidden states beside it."""

import math
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tnexp.contraction.threads import spread
from tnexp.data.rows import MISSING, Rows
from tnexp.fitting.policy import FOLDS
from tnexp.fitting.windows import Pairs, Window
from tnexp.limits import require_memory
from tnexp.models.operator import Operator, woven
from tnexp.optimise.lbfgs import Past, descend
from tnexp.optimise.objectives import NLL

# The highest rank that is chosen unasked, and the most entries of a core for that.
_RANK, _ENTRIES = 64, 2**17
# Choices are made on this many cells, and gradients on as many as cost this many products.
_CELLS, _PRODUCTS = 400_000, 3e7
# A larger model must gain this share of the NLL, and this many nats for each output.
_THRIFT, _LEAST = 2e-3, 2e-4
# Training looks at the validation sequences after each stretch of steps.
_STRETCH, _STRETCHES = 10, 20


class Trial(NamedTuple):
    """`nll` is that of each validation output."""

    nll: float
    window: Window
    operator: Operator | None = None

    def beats(self, other: Trial) -> bool:
        return self.nll < other.nll * (1 - _THRIFT) - _LEAST


def conditional(data: Pairs) -> NLL:
    """-log P(outputs | inputs) for each output, if it is called as `normalised`: Z cancels."""
    codes = np.concatenate([woven(data.inputs, data.outputs), woven(data.inputs)])
    objective = NLL(Rows(codes, np.ones(len(codes)), data.sizes[::-1] * data.inputs.shape[1]))
    objective.weights = np.repeat([1, -1], len(data.inputs)) / max(
        1, (data.outputs != MISSING).sum()
    )
    return objective


def _with_hidden(start: Operator, count: int, turn: int, rng: np.random.Generator) -> Operator:
    """At the first `turn` the states lean to the last output, as in a linear-chain CRF."""
    _, labels, size, _ = start.cores[0].shape
    factors = rng.lognormal(0, 0.5 if turn else 0.1, (count, labels, size, count))
    factors *= 1 + 10 * (not turn) * (
        np.arange(labels)[:, None, None] % count == np.arange(count) % labels
    )
    cores = []
    for k, core in enumerate(start.cores):
        own = factors[: count if k else 1, :, :, : count if k + 1 < len(start.cores) else 1]
        wide = np.einsum("ayxb,hyxi->ahyxbi", core, own / own.sum(axis=3, keepdims=True))
        cores.append(wide.reshape(-1, labels, size, core.shape[3] * own.shape[3]))
    return Operator(cores)


def _trained(train: Pairs, valid: Pairs, rival: float, start: Operator) -> tuple[float, Operator]:
    """L-BFGS on the logs of the entries that are not 0, while validation may pass the `rival`."""
    network, objective = start.network(train.inputs.shape[1]), conditional(train)
    free = np.flatnonzero(network.params[: sum(core.size for core in start.cores)])
    judge, history = conditional(valid), [(math.inf, start)]

    def at(logs: np.ndarray) -> Any:
        params = network.params.copy()
        params[free] = np.exp(logs.clip(-40, 40))
        return network.with_params(params)

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(moved := at(logs), normalised=True)
        return value, (gradient * moved.params)[free]

    course = descend(loss, np.log(network.params[free]), Past(8, np.full(len(free), 10.0)))
    while len(history) <= _STRETCHES and (steps := list(islice(course, _STRETCH))):
        nll = judge(moved := at(steps[-1][0]), normalised=True)[0]
        history.append((nll, start.with_params(moved.params)))
        if len(history) > 3 and history[-3][0] - nll < max(
            _LEAST, _THRIFT * nll, (nll - rival) / 10
        ):
            break
    return min(history, key=lambda found: found[0])


def fit_operator(data: Pairs, rank: int | None, rng: np.random.Generator) -> tuple[Operator, float]:
    """With a bond of at most `rank`. Also returns the validation NLL of each output."""
    (count, length), (size, labels) = data.inputs.shape, data.sizes
    most = rank or max(1, int(min(_RANK, math.sqrt(_ENTRIES / (labels * (size + labels))))))
    require_memory(
        100 * length * most**2 * labels * (size + labels), f"rank {most:,}", "choose a lower one"
    )
    order = rng.permutation(count)[: max(10 * FOLDS, _CELLS // length)]
    aside = len(order) // FOLDS
    train, valid = data.take(order[aside:]), data.take(order[:aside] if aside else order)
    reach = int(math.log(min(most, _ENTRIES**0.5) + 0.5, size)) if size > 1 else 0
    windows = list(Window.within(reach * bool(aside), length))
    scores = spread(lambda window: window.nll(window.tables(train), valid), windows)
    best = Trial(scores[0], windows[0])
    for trial in map(Trial, scores, windows, strict=True):
        best = trial if trial.beats(best) else best
    bases = dict.fromkeys([windows[0], best.window._replace(shared=True), best.window])
    for window in bases if aside and length > 1 else ():
        best = _deepened(window, best, most // size**window.carried, train, valid, rng)
    return best.operator or best.window.operator(data), best.nll


def _deepened(
    window: Window, best: Trial, most: int, train: Pairs, valid: Pairs, rng: np.random.Generator
) -> Trial:
    """Double the hidden states while that helps, or has only once not helped."""
    start, hidden, idle = window.operator(train), 1, 0
    while hidden < most and idle < 2 and best.nll > 10 * _LEAST:
        hidden = min(2 * hidden, most)
        each = train.inputs.shape[1] * (100 + (start.rank * hidden) ** 2 * train.sizes[1])
        some = train.take(np.arange(min(len(train.inputs), max(100, int(_PRODUCTS / each)))))
        starts = [_with_hidden(start, hidden, turn, rng) for turn in range(2)]
        idle += 1
        for nll, operator in spread(partial(_trained, some, valid, best.nll), starts):
            if (trial := Trial(nll, window, operator)).beats(best):
                best, idle = trial, 0
    return best
