"""How far a fit could be off: the models that other samples of as many rows would have given.

Each is one step of training on a Bayesian bootstrap (Rubin, 1981) of rows from the model itself.
So neither the training rows nor a whole fit is needed.
"""

import math
from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np

from tnexp.contraction.blocks import Contraction
from tnexp.contraction.threads import spread
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.sampling import sample
from tnexp.optimise.em import m_step
from tnexp.optimise.lbfgs import precondition

# More rows are stood in for by this many, whose weights vary less.
_ROWS = 2000
# In its normal form, the Fisher information of a squared network is about this times its metric.
_FISHER = 4


def refits(mixture: Mixture, observations: float, rng: np.random.Generator) -> Iterator[Mixture]:
    """Without end, for a fit to so many rows. With infinitely many, it is the model itself."""
    if observations == math.inf:
        yield from repeat(mixture)
    count = int(np.clip(observations, 2, _ROWS))
    shares = mixture.shares(codes := sample(mixture, count, rng)).clip(1e-12)
    steps = spread(
        lambda k: _stepper(mixture.members[k], codes, shares[k]), range(len(mixture.members))
    )
    spread_out = math.sqrt(min(1, count / observations))
    while True:
        weights = 1 + spread_out * (count * rng.dirichlet(np.ones(count)) - 1)
        moved = mixture.weights * (shares @ weights) / shares.sum(axis=1)
        members = spread(lambda step, weights=weights: step(weights), steps)  # type: ignore[misc]
        yield Mixture(members, (moved / moved.sum()).tolist())


def _stepper(
    network: TensorNetwork, codes: np.ndarray, shares: np.ndarray
) -> Callable[[np.ndarray], TensorNetwork]:
    """From the rows' weights to the member, moved by as much as they change its training step."""
    simple = network.family.nonnegative
    network, scaling = (network.stochastic(), None) if simple else precondition(network)
    rows, params = Contraction(network.layout, codes), network.params

    def gradient(weights: np.ndarray) -> np.ndarray:
        found = np.zeros(len(params))
        rows(params, shares * weights / (shares @ weights), found)
        return found

    plain, maximise = gradient(np.ones(len(codes))), m_step(network)

    def step(weights: np.ndarray) -> TensorNetwork:
        if scaling is None:  # EM's counts are the entries times their gradient
            factors = (gradient(weights) + 1e-300) / (plain + 1e-300)
            return network.with_params(maximise(params * factors))
        return network.with_params(params + scaling * (gradient(weights) - plain) / _FISHER)

    return step
