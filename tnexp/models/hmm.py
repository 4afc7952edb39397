"""Hidden Markov models with their own tables at each position, to and from non-negative chains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnexp.errors import InputError
from tnexp.limits import require_memory
from tnexp.models.families import FAMILIES
from tnexp.models.network import TensorNetwork


class HiddenMarkov(NamedTuple):
    """`transitions[i]` is (state at i, state at i + 1), and `emissions[i]` is (state, symbol)."""

    initial: np.ndarray
    transitions: Sequence[np.ndarray]
    emissions: Sequence[np.ndarray]


def chain_of_hmm(hmm: HiddenMarkov) -> TensorNetwork:
    """A[a, x, b] = P(b | a) P(x | b), so r states give rank r."""
    pairs = zip([hmm.initial[None], *hmm.transitions], hmm.emissions, strict=True)
    cores = [(moving[:, None] * emitting.T)[:, :, None] for moving, emitting in pairs]
    return TensorNetwork.of(FAMILIES["hmm"], [*cores[:-1], cores[-1].sum(axis=3, keepdims=True)])


def _rows(table: np.ndarray) -> np.ndarray:
    """Each row as a distribution. An all-zero row belongs to a state that is never entered."""
    table = table + (table.sum(axis=1, keepdims=True) == 0)
    return table / table.sum(axis=1, keepdims=True)


def _hidden_step(
    step: np.ndarray, own: bool, last: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split P(x, b | a) into P(state | a), P(x | state), and the b that each state leads to."""
    left, size, right = step.shape
    if own and last:
        return np.eye(left), step[:, :, 0], np.zeros(left, int)
    if own:
        return step.sum(axis=1), step.sum(axis=0).T, np.arange(right)
    ahead = np.tile(np.arange(right), min(size, left))
    if size <= left:  # the state is (x, b)
        return step.reshape(left, -1), np.repeat(np.eye(size), right, axis=0), ahead
    moving = np.eye(left)[:, :, None] * step.sum(axis=1)  # the state is (a, b)
    return moving.reshape(left, -1), step.transpose(0, 2, 1).reshape(-1, size), ahead


def hmm_of_chain(chain: TensorNetwork) -> HiddenMarkov:
    """An `hmm` keeps its own states. An `mps_pos` needs at most min(d r, r²) at a position."""
    if not chain.family.nonnegative:
        raise InputError(f"only hmm and mps_pos convert to an HMM, and this is {chain.family.name}")
    own = chain.family.factored
    states = chain.rank * (1 if own else min(chain.rank, max(chain.sizes)))
    require_memory(
        16 * len(chain.cores) * states**2, f"an HMM of {states:,} states", "lower the rank"
    )
    moves, emissions, behind = [], [], np.zeros(1, int)
    for site, core in enumerate(chain.stochastic().cores):
        moving, emitting, ahead = _hidden_step(core[:, :, 0], own, site == len(chain.cores) - 1)
        moves.append(_rows(moving[behind]))
        emissions.append(_rows(emitting))
        behind = ahead
    return HiddenMarkov(moves[0][0], moves[1:], emissions)
