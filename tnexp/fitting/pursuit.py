"""Pursuing an exact fit of a tensor, by the method of multipliers.

At the lowest rank that can hold a tensor, nearly every start ends in a local optimum a little
above KL 0. Here the chain follows a moving aim: each entry's error is added to it again and again.
The pull on an entry that stays wrong keeps growing, so the chain can rest only where none is wrong.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from tnexp.contraction.blocks import Contraction
from tnexp.contraction.jit import jit
from tnexp.fitting import moves
from tnexp.fitting.policy import TENSOR_LBFGS
from tnexp.fitting.settings import Budget
from tnexp.models.network import TensorNetwork
from tnexp.optimise.lbfgs import Past, descend, precondition
from tnexp.optimise.objectives import KL
from tnexp.optimise.protocols import Fit, best_of, settle

# The aim moves by this share of the errors every so many steps. Near 1 it swings without settling.
_SHARE, _STEPS = 0.35, 10
# So many moves share a gauge, and so many steps are remembered.
_IN_ONE_GAUGE, _MEMORY = 15, 8
# A stretch is this many such moves. A course can fall into a cycle, so it ends after these many.
_MOVES, _STRETCHES = 90, 12
# The steps from a random start to where a new course begins.
_FRESH = 180


def pursue(fit: Fit, kl: KL, budget: Budget, rng: np.random.Generator) -> Fit:
    """The best fit met in the budget's `pursuits`. The k-th is taken only below a KL of `near` / k.

    That spends the time on tensors that come close, and little on ranks too low to be exact.
    The chain is of a squared family, and the tensor has no zero entry.
    """
    chain = fit.network
    course = _course(chain, kl)
    for stretch in range(1, budget.pursuits + 1):
        if kl.is_exact(fit.loss) or fit.loss > budget.near / stretch:
            break
        closest = best_of(*islice(course, _MOVES)).network
        fit = best_of(fit, settle(TENSOR_LBFGS, closest, kl, budget.polish, budget.tolerance))
        if stretch % _STRETCHES == 0:
            start = moves.random_start(chain, kl, rng)
            fresh = settle(TENSOR_LBFGS, start, kl, _FRESH, budget.tolerance)
            course = _course(fresh.network, kl)
    return fit


def _from_aim(rows: Contraction, aim: np.ndarray, params: np.ndarray) -> tuple[float, np.ndarray]:
    """KL(chain ‖ aim). The other way round, an aim near 0 could pull no harder than 0 does."""
    loss, gradient = math.inf, np.zeros(len(params))

    def weigh(logs: np.ndarray) -> np.ndarray:
        nonlocal loss
        loss = _pulls(logs, aim)
        return logs

    rows.weighed(params, weigh, gradient)
    return loss, gradient


@jit
def _pulls(logs: np.ndarray, aim: np.ndarray) -> float:
    """The KL from the `aim`'s logs. Each of the `logs` is replaced by the derivative by it."""
    values, total, mean = np.empty(len(logs)), 0.0, 0.0
    for k in range(len(logs)):
        values[k] = math.exp(logs[k])
        total, mean = total + values[k], mean + values[k] * (logs[k] - aim[k])
    for k in range(len(logs)):
        logs[k] = values[k] / total * (logs[k] - aim[k] - mean / total)
    return mean / total - math.log(total)


def _course(chain: TensorNetwork, kl: KL) -> Iterator[Fit]:
    """The chain and its KL after each move of the aim, without end.

    A move hardly changes the curvature, so the steps after it go on from the same past.
    """
    aim = kl.logs.copy()
    while True:
        chain, scaling = precondition(chain)
        past, rows = Past(_MEMORY, scaling), kl.contraction(chain)
        for _ in range(_IN_ONE_GAUGE):
            steps = descend(partial(_from_aim, rows, aim), chain.params, past)
            *_, (params, *_) = islice(steps, 1 + _STEPS)
            chain = chain.with_params(params)
            logs = rows(chain.params)
            logs -= np.log(np.exp(logs).sum())
            yield Fit(chain, kl.loss_of(logs, 0.0))
            aim += _SHARE * (kl.logs - logs).clip(-1, 1)
            aim -= np.log(np.exp(aim).sum())
