"""A matrix product operator with non-negative entries, as a distribution of outputs given inputs.

             input
               │
    left ── core ── right        P(y | x) = T(x, y) / T(x, ·)
               │
             output

For the kernel and the messages, a core is two sites of a chain: one that copies the output into its
bond, and one that reads the input. T(x, ·) is then the same row with its outputs missing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnexp.contraction.blocks import Layout
from tnexp.data.rows import MISSING
from tnexp.models import queries, sampling
from tnexp.models.families import FAMILIES
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import Topology


def places(count: int, length: int) -> np.ndarray:
    """Each position's core. The middle one of `count` serves all that the others leave."""
    return np.arange(count).repeat(np.where(np.arange(count) == count // 2, length - count + 1, 1))


def woven(inputs: np.ndarray, outputs: np.ndarray | int = MISSING) -> np.ndarray:
    """Rows of the chain."""
    rows = np.empty((len(inputs), 2 * inputs.shape[1]), np.int16)
    rows[:, ::2], rows[:, 1::2] = outputs, inputs
    return rows


class Operator(NamedTuple):
    """`cores` are (left, output, input, right). Inputs and outputs are (sequence, position)."""

    cores: Sequence[np.ndarray]

    @property
    def rank(self) -> int:
        return max(map(len, self.cores))

    def network(self, length: int) -> TensorNetwork:
        """Its parameters are the entries of the `cores`, and then those that only copy."""
        sites = [core.reshape(-1, core.shape[2], 1, core.shape[3]) for core in self.cores]
        sites += [
            np.eye(len(site)).reshape(*core.shape[:2], 1, -1)
            for site, core in zip(sites, self.cores, strict=True)
        ]
        own, topology = places(len(self.cores), length), Topology.path(range(2 * length))
        order = woven(own[None], own + len(self.cores))[0]
        offsets = np.cumsum([0, *map(np.size, sites)])
        axes = [sites[k].shape for k in order]
        layout = Layout(axes, 1, False, topology.columns, topology.above, offsets[order].tolist())
        return TensorNetwork(
            FAMILIES["mps_pos"], topology, layout, np.concatenate(sites, axis=None)
        )

    def with_params(self, params: np.ndarray) -> Operator:
        pieces = np.split(params, np.cumsum([core.size for core in self.cores]))
        return Operator(
            [p.reshape(core.shape) for p, core in zip(pieces, self.cores, strict=False)]
        )

    def log_prob(self, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        network = self.network(inputs.shape[1])
        return np.asarray(
            network.log_prob(woven(inputs, outputs)) - network.log_prob(woven(inputs))
        )

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """At each position, the likeliest output."""
        best, mixture = np.empty_like(inputs), Mixture.of(self.network(inputs.shape[1]))
        for rows, column, chances in queries.posteriors(mixture, woven(inputs)):
            best[rows, column // 2] = chances.argmax(axis=1)
        return best

    def sample(self, inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return sampling.completed(Mixture.of(self.network(inputs.shape[1])), woven(inputs), rng)[
            :, ::2
        ]
