"""A weighted sum of tensor networks. A fitted model is one, even if it has a single member."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from tnexp.contraction.threads import spread
from tnexp.errors import InputError
from tnexp.models.network import TensorNetwork, log_sum
from tnexp.models.topology import CHAIN, STAR


class Impossible(InputError):
    """A condition has probability 0."""


@dataclass(frozen=True, eq=False)
class Mixture:
    """P(row) = Σ weight · T(row) / Z, with each member's own T and Z. The weights add up to 1."""

    members: Sequence[TensorNetwork]
    weights: Sequence[float]

    @classmethod
    def of(cls, *members: TensorNetwork) -> Mixture:
        """The members' average."""
        return cls(members, [1 / len(members)] * len(members))

    @classmethod
    def summing(cls, members: Sequence[TensorNetwork], log_factors: Sequence[float]) -> Mixture:
        """The distribution in proportion to Σ factor · T(row), without members that add nothing."""
        logs = np.add(log_factors, [member.log_norm for member in members])
        if logs.max() == -np.inf:
            raise Impossible("the model gives the condition probability 0, so nothing follows")
        kept = np.flatnonzero(weights := softmax(logs)).tolist()
        return cls([members[k] for k in kept], weights[kept].tolist())

    @property
    def sizes(self) -> list[int]:
        return self.members[0].sizes

    @property
    def rank(self) -> int:
        """That of one network with the same distribution."""
        return sum(member.rank for member in self.members)

    @property
    def n_params(self) -> int:
        return sum(member.n_params for member in self.members)

    @cached_property
    def log_factors(self) -> list[float]:
        """log(weight / Z) for each member."""
        if any(member.log_norm == -math.inf for member in self.members):
            raise InputError("the model, or a member of it, gives every row probability 0")
        return [math.log(w) - m.log_norm for m, w in zip(self.members, self.weights, strict=True)]

    def log_prob(self, codes: np.ndarray) -> np.ndarray:
        """The log-probability of each row of `codes` in nats, with missing cells summed out."""
        return log_sum(self.members, self.log_factors, codes)

    def shares(self, codes: np.ndarray) -> np.ndarray:
        """(member, row): each member's share of the row's probability; 0 if it is impossible."""
        parts = list(zip(self.members, self.log_factors, strict=True))
        logs = np.array(spread(lambda part: log_sum([part[0]], [part[1]], codes), parts))
        odds = np.exp(logs - logs.max(axis=0).clip(np.finfo(float).min))
        return np.asarray(odds / odds.sum(axis=0).clip(1))

    def given(self, evidence: Sequence[np.ndarray]) -> tuple[Mixture, float]:
        """The distribution of the rows that each column's mask lets pass, and their probability."""
        members = [member.masked(evidence) for member in self.members]
        shares = np.exp(np.add(self.log_factors, [member.log_norm for member in members]))
        return self.summing(members, self.log_factors), min(1.0, float(shares.sum()))

    @property
    def is_chain(self) -> bool:
        """Whether it is one chain, or adds up to one."""
        first, kinds = self.members[0], {(m.family, m.topology.visible) for m in self.members}
        summable = len(kinds) == 1 and (len(self.members) == 1 or first.family.nonnegative)
        return summable and first.topology.shape == CHAIN

    @property
    def has_classes(self) -> bool:
        """Whether it is a latent class model: one non-negative star."""
        first = self.members[0]
        return len(self.members) == 1 and first.family.nonnegative and first.topology.shape == STAR

    def as_chain(self) -> TensorNetwork:
        """One chain with this distribution, for those who need it: members become its blocks."""
        if not self.is_chain:
            raise InputError(
                "this needs a chain, and the model is a tree, a star or a mixture that is none; "
                "fit one with --topology chain (in Python, topology='chain')"
            )
        first, *others = (member.unfactored() for member in self.members)
        if not others:
            return first
        cores = []
        for blocks in zip(*(member.stochastic().cores for member in [first, *others]), strict=True):
            lefts, _, _, rights = np.cumsum([(0,) * 4, *(block.shape for block in blocks)], 0).T
            cores.append(np.zeros((lefts[-1], blocks[0].shape[1], 1, rights[-1])))
            for k, block in enumerate(blocks):
                cores[-1][lefts[k] : lefts[k + 1], ..., rights[k] : rights[k + 1]] = block
        cores[0] = np.tensordot([self.weights], cores[0], 1)
        return first.with_cores([*cores[:-1], cores[-1].sum(axis=3, keepdims=True)])
