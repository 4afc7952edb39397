"""The model families, and the bond sizes that each can use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tnexp.errors import unknown


@dataclass(frozen=True)
class Family:
    """How a product of matrices becomes a row's value, and what its entries may be.

    factored  a core is P(right | left) P(symbol | right), except at a leaf
    contains  the largest families that are special cases of this one at equal rank
    """

    name: str
    nonnegative: bool = False
    factored: bool = False
    squared: bool = False
    complex: bool = False
    purified: bool = False
    contains: tuple[str, ...] = ()

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(complex if self.complex else float)

    @property
    def signed(self) -> bool:
        """Whether a row's value can be negative. Only a dense tensor can keep them all positive."""
        return not (self.nonnegative or self.squared)

    @property
    def born(self) -> bool:
        """Whether a row has a single amplitude."""
        return self.squared and not self.purified

    def value(self, products: np.ndarray) -> np.ndarray:
        """What each product adds to a row's value."""
        return (products * products.conj()).real if self.squared else products

    def bonds(
        self, sizes: Sequence[int], rank: int, purification: int = 1, above: Sequence[int] = ()
    ) -> list[int]:
        """The root's bond and each site's right one at `rank`, trimmed where that loses nothing.

        `above` has each site's parent; by default, they form a chain. A bond need not exceed the
        number of distinct rows in all the branches that meet there but the largest. A hidden state
        also emits its own column, so that column counts on both sides; `mps_pos` follows suit in
        order to hold every HMM as it is.
        """
        above = above or range(-1, len(sizes) - 1)
        own = [math.log(size * (purification if self.purified else 1)) for size in sizes] + [0.0]
        below, largest, total = [0.0] * len(own), [0.0] * len(own), sum(own)  # the root comes last
        for site in reversed(range(len(sizes))):
            below[above[site]] += (branch := below[site] + own[site])
            largest[above[site]] = max(largest[above[site]], branch)
        inner, bonds = set(above), []
        for site in range(-1, len(sizes)):
            most = min(total - largest[site], below[site] + own[site] * self.nonnegative)
            bonds.append(round(math.exp(min(most, math.log(rank)))) if site in inner else 1)
        return bonds


FAMILIES = {
    family.name: family
    for family in (
        Family("hmm", nonnegative=True, factored=True),
        Family("mps_pos", nonnegative=True, contains=("hmm",)),
        Family("mps_real", contains=("mps_pos",)),
        Family("bm_real", squared=True),
        Family("bm_complex", squared=True, complex=True, contains=("bm_real",)),
        Family("lps_real", squared=True, purified=True, contains=("bm_real",)),
        Family(
            "lps_complex",
            squared=True,
            complex=True,
            purified=True,
            contains=("bm_complex", "lps_real"),
        ),
    )
}

TABLE_FAMILIES = [name for name, family in FAMILIES.items() if not family.signed]
# A factored family serves only as a baseline for tables.
TENSOR_FAMILIES = [name for name, family in FAMILIES.items() if not family.factored]


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise unknown("model", name, FAMILIES)
    return FAMILIES[name]
