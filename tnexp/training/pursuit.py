"""Pursuing an exact fit of a tensor, by the method of multipliers.

At the lowest rank that can hold a tensor, nearly every start ends in a local optimum a little
above KL 0. Here the chain follows a moving aim: each entry's error is added to it again and again.
The pull on an entry that stays wrong keeps growing, so the chain can rest only where none is wrong.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from tnexp.contraction.likelihood import Likelihood
from tnexp.models.chain import Chain
from tnexp.training import moves
from tnexp.training.fit import Fit, best_of
from tnexp.training.lbfgs import lbfgs, minimise, precondition
from tnexp.training.target import Target

# The aim moves by this share of the errors every so many steps. Near 1 it swings without settling.
_SHARE, _STEPS = 0.4, 45
# A stretch is this many such moves. A course can fall into a cycle, so it ends after these many.
_MOVES, _STRETCHES = 30, 10


def pursue(
    fit: Fit, target: Target, stretches: int, near: float, polish: int, tolerance: float,
    rng: np.random.Generator,
) -> Fit:  # fmt: skip
    """The best fit met in at most `stretches`. The k-th is taken only below a KL of `near` / k.

    That spends the time on tensors that come close, and little on ranks too low to be exact.
    The chain is of a squared family, and the tensor has no zero entry.
    """
    chain = fit.chain
    course = _course(chain, target)
    for stretch in range(1, stretches + 1):
        if target.is_exact(fit.loss) or fit.loss > near / stretch:
            break
        closest = min(islice(course, _MOVES), key=lambda met: met[1])[0]
        fit = best_of(fit, lbfgs(closest, target, polish, tolerance))
        if stretch % _STRETCHES == 0:
            start = moves.random_chain(chain.family, target, chain.bonds, chain.purification, rng)
            course = _course(lbfgs(start, target, 4 * _STEPS, tolerance).chain, target)
    return fit


def _course(chain: Chain, target: Target) -> Iterator[tuple[Chain, float]]:
    """The chain and its KL after each move of the aim, without end."""
    wanted = np.log(target.weights)
    aim, chain = wanted.copy(), precondition(chain)[0]
    entries = Likelihood(chain.layout, target.rows.codes)

    def logs_of(params: np.ndarray) -> np.ndarray:
        logs = entries.logs(params)
        return logs - np.log(np.exp(logs).sum())

    def distance(params: np.ndarray) -> tuple[float, np.ndarray]:
        """KL(chain ‖ aim). The other way round, an aim near 0 could pull no harder than 0 does."""
        logs, gradient = logs_of(params), np.zeros(len(params))
        shares, errors = np.exp(logs), logs - aim
        loss = float(shares @ errors)
        entries(params, shares * (errors - loss), gradient)
        return loss, gradient

    while True:
        chain, scaling = precondition(chain)
        chain = chain.with_params(minimise(distance, chain.params, scaling, _STEPS, 0.0, True)[0])
        logs = logs_of(chain.params)
        yield chain, target.loss_of(logs, 0.0)
        aim += _SHARE * (wanted - logs).clip(-1, 1)
        aim -= np.logaddexp.reduce(aim)
