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
    family: Family
    cores: Sequence[np.ndarray]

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

    @cached_property
    def log_norm(self) -> float:
        """log Z: the value of the row in which every cell is missing."""
        return float(
            log_values(self.layout, self.params, np.full((1, len(self.cores)), MISSING))[0]
        )

    def log_prob(self, codes: np.ndarray) -> np.ndarray:
        """The log-probability in nats of each row of `codes`, with missing cells summed out."""
        return log_values(self.layout, self.params, codes) - self.log_norm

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
