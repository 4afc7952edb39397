"""Moving a fitted mixture a little: one step of training on its own samples, reweighted.

The step is taken relative to that with equal weights, so the samples' own noise cancels. It needs
neither the training rows nor a whole fit.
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

# This many samples stand in for the training rows. Fewer rows than the fewest count as that many.
_ROWS, _FEWEST = 1000, 30
# With hidden states, one step moves a dependence only about half of the way.
_STEPS = 2
# A step keeps at least this share of an entry, since weights may be negative.
_KEPT = 0.1
# In its normal form, the Fisher information of a squared network is about this times its metric.
_FISHER = 4


def nudging(
    mixture: Mixture, codes: np.ndarray, most: float = math.inf
) -> Callable[[np.ndarray], Mixture]:
    """For samples of the mixture: from their weights to the mixture that follows them.

    A non-negative entry grows by a factor of at `most` this.
    """
    shares = mixture.shares(codes).clip(1e-12)
    steps = spread(
        lambda own: _stepper(*own, codes, most), [*zip(mixture.members, shares, strict=True)]
    )

    def nudged(weights: np.ndarray) -> Mixture:
        moved = mixture.weights * ((shares @ weights) / shares.sum(axis=1)).clip(_KEPT)
        return Mixture(spread(lambda step: step(weights), steps), (moved / moved.sum()).tolist())

    return nudged


def refits(mixture: Mixture, observations: float, rng: np.random.Generator) -> Iterator[Mixture]:
    """Without end, the models that other samples of so many rows might have given.

    Each follows random weights, as in a bootstrap. With infinitely many rows, it is the model.
    """
    if observations == math.inf:
        yield from repeat(mixture)
    # If only the way down were limited, rare entries would grow, and weaken every dependence.
    nudged = nudging(mixture, codes := sample(mixture, _ROWS, rng), most=2 - _KEPT)
    before = mixture.log_prob(codes)
    while True:
        noise = math.sqrt(_ROWS / max(observations, _FEWEST)) * rng.standard_normal(_ROWS)
        weights = aim = 1 + noise - noise.mean()
        for _ in range(_STEPS - 1):  # aim again at what the last step has left undone
            reached = np.exp((nudged(weights).log_prob(codes) - before).clip(max=2))
            weights = weights + aim - reached / reached.mean()
        yield nudged(weights)


def _stepper(
    network: TensorNetwork, shares: np.ndarray, codes: np.ndarray, most: float
) -> Callable[[np.ndarray], TensorNetwork]:
    """From the rows' weights to the member, moved by as much as they change its training step."""
    simple = network.family.nonnegative
    network, scaling = (network.stochastic(), None) if simple else precondition(network)
    rows, params = Contraction(network.layout, codes), network.params

    def gradient(weights: np.ndarray) -> np.ndarray:
        found = np.zeros(len(params))
        centred = weights + 1 - shares @ weights / shares.sum()
        rows(params, shares * centred / shares.sum(), found)
        return found

    plain, maximise = gradient(np.ones(len(codes))), m_step(network)

    def step(weights: np.ndarray) -> TensorNetwork:
        if scaling is None:  # EM's counts are the entries times their gradient
            factors = (gradient(weights) + 1e-300) / (plain + 1e-300)
            return network.with_params(maximise(params * factors.clip(_KEPT, most)))
        return network.with_params(params + scaling * (gradient(weights) - plain) / _FISHER)

    return step
