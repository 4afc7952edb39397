"""A tensor network: a core for each column of a table, joined as its topology says.

                symbol                 axes of a core: (left, symbol, purification, right)
                  │
        left ── core ── right          the left bond is the parent's right bond, or the root's;
                  │                    in a chain, the two outer bonds have size 1
            purification

The paper's N is the number of *sites* (columns), d a site's *size* (its number of symbols), r the
*rank* (the largest bond) and μ the *purification*, which is 1 except in an LPS.

A row picks one matrix from each core. Their *product* is summed over every bond. The row's value T
is that product (`hmm`, `mps_*`), its squared modulus (`bm_*`), or the sum of such squares over
every purification index (`lps_*`). Its probability is T / Z, where Z is the sum of T over all rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from tnexp.contraction import messages
from tnexp.contraction.blocks import Contraction, Layout
from tnexp.contraction.patterns import by_site
from tnexp.contraction.terms import log_values
from tnexp.contraction.threads import spread
from tnexp.models.families import Family
from tnexp.models.gauge import balanced, schmidt_form, stochastic
from tnexp.models.topology import CHAIN, ROOT, Topology

# Rows are scored in pieces of about this many cells, so that memory does not grow with the table.
_PIECE = 2**19
# Two roundings of a row's log value that lie further apart than this have lost too many digits.
_AGREEMENT = 1e-9
# A search makes many networks of the same few shapes.
_layout = lru_cache(maxsize=16)(Layout)


@dataclass(eq=False)
class TensorNetwork:
    """`cores` are in the order of the sites. Rows are always in the table's own column order."""

    family: Family
    topology: Topology
    layout: Layout
    params: np.ndarray

    @classmethod
    def of(
        cls, family: Family, cores: Sequence[np.ndarray], topology: Topology | None = None
    ) -> Self:
        """Without a topology, the chain through the columns in their own order."""
        topology = topology or Topology.path(range(len(cores)))
        axes, parts = tuple(core.shape for core in cores), 2 if family.complex else 1
        layout = _layout(axes, parts, family.squared, topology.columns, topology.above)
        entries = np.concatenate([core.ravel() for core in cores]).astype(family.dtype, copy=False)
        return cls(family, topology, layout, entries.view(float))

    def with_cores(self, cores: Sequence[np.ndarray]) -> TensorNetwork:
        return self.of(self.family, cores, self.topology)

    def with_params(self, params: np.ndarray) -> TensorNetwork:
        return type(self)(self.family, self.topology, self.layout, params)

    @cached_property
    def cores(self) -> list[np.ndarray]:
        return self.layout.unpack(self.params)

    @property
    def shapes(self) -> list[list[int]]:
        return self.layout.shapes[:, :4].tolist()

    @property
    def sizes(self) -> list[int]:
        """Each column's number of labels."""
        return self.layout.shapes[self.topology.sites, 1].tolist()

    @property
    def bonds(self) -> list[int]:
        """The root's bond, then each site's right one."""
        return [int(self.layout.shapes[0, 0]), *self.layout.shapes[:, 3].tolist()]

    @property
    def rank(self) -> int:
        return max(self.bonds)

    @property
    def purification(self) -> int:
        return int(self.layout.shapes[:, 2].max())

    @property
    def n_params(self) -> int:
        """The real numbers in the cores, or in the two tables of a factored one."""
        if not self.family.factored:
            return len(self.params)
        hidden = np.array(self.topology.columns) >= self.topology.width
        return sum(
            a * x * b if site in self.topology.leaves or hidden[site] else (a + x) * b
            for site, (a, x, _, b) in enumerate(self.shapes)
        )

    def unfactored(self) -> TensorNetwork:
        """With each hidden core and its column's multiplied into one."""
        if not self.topology.owners:
            return self
        topology, cores = self.topology, dict(zip(self.topology.columns, self.cores, strict=True))
        for hidden, column in enumerate(topology.owners, topology.width):
            cores[column] = cores[hidden] * cores[column].transpose(3, 1, 2, 0)
        return self.of(self.family, [cores[k] for k in topology.visible.columns], topology.visible)

    def stochastic(self) -> TensorNetwork:
        """A non-negative network as conditional distributions."""
        return self.with_params(
            stochastic(self.params, self.layout.shapes, np.array(self.topology.above))
        )

    def normal_form(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Signed cores of norm 1, and the weight of each state of their left bonds."""
        chain = self.topology.shape == CHAIN
        return schmidt_form(self.cores) if chain else balanced(self.cores, self.topology.above)

    def embedded(self, blank: TensorNetwork) -> TensorNetwork:
        """The same distribution in the family of `blank`, padded with zeros up to its shapes."""
        return blank.with_cores(list(map(padded, self.cores, blank.shapes, strict=True)))

    def masked(self, evidence: Sequence[np.ndarray]) -> TensorNetwork:
        """Each row's value times the share of each of its labels that the column's mask keeps."""
        cores = list(self.cores)
        for site, mask in zip(self.topology.sites, evidence, strict=True):
            cores[site] = (
                cores[site] * (mask ** (0.5 if self.family.squared else 1.0))[:, None, None]
            )
        return self.with_cores(cores)

    @cached_property
    def wiring(self) -> messages.Wiring:
        shapes, family = self.layout.shapes // [1, 1, 1, 1, self.layout.parts], self.family
        entries, above = self.params.view(family.dtype), np.array(self.topology.above)
        return messages.Wiring(entries, shapes, above, family.squared, not family.nonnegative)

    def symbols(self, codes: np.ndarray) -> np.ndarray:
        """From (row, column) to the (site, row) that messages take."""
        return np.ascontiguousarray(by_site(codes, self.topology.columns), np.int16)

    def upward(self, codes: np.ndarray) -> messages.Upward:
        """The messages from the leaves, for a block of rows."""
        return messages.up(self.wiring, self.symbols(codes), 0, len(self.layout.shapes))

    def prepared(self, codes: np.ndarray, shared: bool = True) -> Callable[..., np.ndarray]:
        """The `Contraction` of these rows."""
        return Contraction(self.layout, codes, shared)

    def log_value(self, rows: Contraction) -> np.ndarray:
        """log T for each row, and -inf exactly where the messages call it impossible.

        The kernel is fast, but where terms cancel it can lose a small value in the rounding of
        large ones. Such a row shows itself by changing when all cores are scaled a little.
        """
        logs = rows(self.params)
        sure = logs > -np.inf
        if not self.family.nonnegative:
            again = rows(self.params * (1.1 + 1e-15 * np.cos(np.arange(len(self.params)))))
            again -= (1 + self.family.squared) * len(self.layout.shapes) * math.log(1.1)
            sure &= np.isclose(again, logs, rtol=0, atol=_AGREEMENT)
        for some in blocks(np.flatnonzero(~sure), [self]):
            logs[some] = log_values(self.upward(rows.codes[some]).below[ROOT], self.family.squared)
        return logs

    @cached_property
    def log_norm(self) -> float:
        """log Z: the value of the row in which every cell is missing."""
        return float(self.log_value(self.layout.normaliser)[0])

    def log_prob(self, codes: np.ndarray) -> np.ndarray:
        """The log-probability of each row of `codes` in nats, with missing cells summed out."""
        return log_sum([self], [-self.log_norm], codes)


def padded(core: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """With zeros, where it is smaller than `shape`."""
    out = np.zeros(list(map(max, core.shape, shape, strict=True)), core.dtype)
    out[: len(core), :, : core.shape[2], : core.shape[3]] = core
    return out


def blocks(rows: np.ndarray, networks: Sequence[TensorNetwork]) -> list[np.ndarray]:
    """In pieces of the size that the networks' messages should have."""
    step = min(network.wiring.block_rows() for network in networks) if len(rows) else 1
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def log_sum(
    networks: Sequence[TensorNetwork], log_factors: Sequence[float], codes: np.ndarray
) -> np.ndarray:
    """log Σ factor · T(row). Neighbours of one layout share the rows' patterns."""
    logs, step = np.full(len(codes), -np.inf), max(1024, _PIECE // codes.shape[1])

    def add_up(start: int) -> None:
        total, key = logs[start : start + step], None
        for network, log_factor in zip(networks, log_factors, strict=True):
            if network.layout.key != key:
                rows = Contraction(network.layout, codes[start : start + step])
                key = network.layout.key
            np.logaddexp(total, network.log_value(rows) + log_factor, out=total)

    spread(add_up, range(0, len(codes), step))
    return logs
