"""Pursuing an exact fit of a tensor, by the method of multipliers.

At the lowest rank that can hold a tensor, nearly every start ends in a local optimum a little
above KL 0. Here the chain follows a moving aim: each entry's error is added to it again and again.
The pull on an entry that stays wrong keeps growing, so the chain can rest only where none is wrong.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from tnexp.fitting import moves
from tnexp.fitting.policy import TENSOR_LBFGS
from tnexp.fitting.settings import Budget
from tnexp.models.network import TensorNetwork
from tnexp.optimise.lbfgs import precondition
from tnexp.optimise.objectives import KL
from tnexp.optimise.protocols import Fit, best_of, settle

# The aim moves by this share of the errors every so many steps. Near 1 it swings without settling.
_SHARE, _STEPS = 0.4, 45
# A stretch is this many such moves. A course can fall into a cycle, so it ends after these many.
_MOVES, _STRETCHES = 30, 10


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
            fresh = settle(TENSOR_LBFGS, start, kl, 4 * _STEPS, budget.tolerance)
            course = _course(fresh.network, kl)
    return fit


class _Aim(KL):
    """KL(chain ‖ aim). The other way round, an aim near 0 could pull no harder than 0 does."""

    logs: np.ndarray  # of the aim

    def logs_of(self, chain: TensorNetwork) -> np.ndarray:
        logs = self.contractions(chain.layout)[0](chain.params)
        return logs - np.log(np.exp(logs).sum())

    def __call__(
        self, network: TensorNetwork, normalised: bool = False
    ) -> tuple[float, np.ndarray]:
        logs, gradient = self.logs_of(network), np.zeros(len(network.params))
        shares, errors = np.exp(logs), logs - self.logs
        loss = float(shares @ errors)
        self.contractions(network.layout)[0](network.params, shares * (errors - loss), gradient)
        return loss, gradient


def _course(chain: TensorNetwork, kl: KL) -> Iterator[Fit]:
    """The chain and its KL after each move of the aim, without end."""
    wanted, aim, chain = np.log(kl.weights), _Aim(kl.tensor), precondition(chain)[0]
    aim.logs = wanted.copy()
    while True:
        chain = settle(TENSOR_LBFGS, chain, aim, _STEPS, 0.0).network
        logs = aim.logs_of(chain)
        yield Fit(chain, kl.loss_of(logs, 0.0))
        aim.logs += _SHARE * (wanted - logs).clip(-1, 1)
        aim.logs -= np.logaddexp.reduce(aim.logs)
