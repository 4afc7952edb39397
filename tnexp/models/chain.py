"""A chain of cores, one for each column of a table.

                symbol                 axes of a core: (left, symbol, purification, right)
                  │
        left ── core ── right          core i joins bond i to bond i + 1;
                  │                    bonds 0 and N have size 1
            purification

The paper's N is the number of *sites* (columns), d a site's *size* (its number of symbols), r the
*rank* (the largest bond) and μ the *purification*, which is 1 except in an LPS.

A row picks one matrix from each core. Its value T is their product (`hmm`, `mps_*`), the squared
modulus of that (`bm_*`), or the sum of such squares over every purification index (`lps_*`).
Its probability is T / Z, where Z is the sum of T over all rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tnexp.contraction.likelihood import Layout, log_values
from tnexp.data.rows import MISSING
from tnexp.models.families import Family


@dataclass(frozen=True, eq=False)
class Chain:
    """With several `members`, the cores are block-diagonal: a sum of equal-sized chains."""

    family: Family
    cores: Sequence[np.ndarray]
    members: int = 1

    @property
    def sizes(self) -> list[int]:
        return [core.shape[1] for core in self.cores]

    @property
    def bonds(self) -> list[int]:
        return [1] + [core.shape[3] for core in self.cores]

    @property
    def rank(self) -> int:
        return max(self.bonds)

    @property
    def purification(self) -> int:
        return max(core.shape[2] for core in self.cores)

    @property
    def n_params(self) -> int:
        """The real numbers in the cores; for an HMM, in its transition and emission tables."""
        if self.members > 1:
            return sum(member.n_params for member in self.split)
        if self.family.name == "hmm":
            shapes = [core.shape for core in self.cores[:-1]]
            return sum((a + x) * b for a, x, _, b in shapes) + self.cores[-1].size
        return sum(core.size for core in self.cores) * (2 if self.family.complex else 1)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.cores, self.family.squared)

    @cached_property
    def params(self) -> np.ndarray:
        return self.layout.pack(self.cores)

    def with_params(self, params: np.ndarray) -> "Chain":
        return Chain(self.family, self.layout.unpack(params))

    def log_value(self, codes: np.ndarray) -> np.ndarray:
        """log T for each row of `codes` (row, site), with missing cells summed out."""
        members = self.split if self.members > 1 else [self]
        return log_values(members[0].layout, [member.params for member in members], codes)

    @cached_property
    def log_norm(self) -> float:
        """log Z: the value of the row in which every cell is missing."""
        return float(self.log_value(np.full((1, len(self.cores)), MISSING))[0])

    def log_prob(self, codes: np.ndarray) -> np.ndarray:
        """The log-probability of each row, in nats."""
        return self.log_value(codes) - self.log_norm

    @cached_property
    def split(self) -> list["Chain"]:
        """The members, each as a chain of its own."""
        chains, last = [], len(self.cores) - 1
        for k in range(self.members):
            cores = []
            for site, core in enumerate(self.cores):
                left, right = len(core) // self.members, core.shape[3] // self.members
                core = core[k * left : (k + 1) * left] if site > 0 else core
                cores.append(core[..., k * right : (k + 1) * right] if site < last else core)
            chains.append(Chain(self.family, cores))
        return chains

    def embedded(self, family: Family, bonds: Sequence[int], purification: int) -> "Chain":
        """The same distribution in a family that contains this one, padded with zeros.

        A bond that is already larger than asked for keeps its size.
        """
        bonds = [max(pair) for pair in zip(bonds, self.bonds, strict=True)]
        cores = []
        for site, old in enumerate(self.cores):
            left, size, slices, right = old.shape
            shape = (bonds[site], size, purification, bonds[site + 1])
            cores.append(np.zeros(shape, complex if family.complex else float))
            cores[-1][:left, :, :slices, :right] = old
        return Chain(family, cores)


def average(chains: Sequence[Chain]) -> Chain:
    """The equal mixture of non-negative chains with Z = 1 and equal bonds. Their ranks add up."""
    count, last = len(chains), len(chains[0].cores) - 1
    if count == 1 or last == 0:
        return chains[0]
    cores = []
    for site, core in enumerate(chains[0].cores):
        left, size, slices, right = core.shape
        cores.append(
            np.zeros(
                (left * count if site else 1, size, slices, right * count if site < last else 1)
            )
        )
    whole = Chain(chains[0].family, cores, count)
    for member, chain in zip(whole.split, chains, strict=True):
        for block, core in zip(member.cores, chain.cores, strict=True):
            block[:] = core
    cores[0] /= count
    return whole
