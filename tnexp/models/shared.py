"""A chain in which every position has the same core, so that a sequence may have any length.

    start ── core ── core ── … ── core ── end

The boundaries are cores with one symbol. Values are as in `network.py`, and each length has its
own Z. As a `TensorNetwork`, this is the chain for a length of 1.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from tnexp.contraction.blocks import Contraction, Layout
from tnexp.models.network import TensorNetwork
from tnexp.models.transfer import ONE, Orbit, across, mirrored, slope

_NONE = np.empty(0)
# The normal form is that of the mean environments over this many positions.
_DEPTH = 16


class SharedChain(TensorNetwork):
    """Its `cores` are the start, the shared core and the end."""

    @property
    def size(self) -> int:
        return self.sizes[1]

    @property
    def n_params(self) -> int:
        """The real numbers in the cores; for an HMM, in its three tables."""
        factored = self.rank * (1 + self.rank + self.size)
        return factored if self.family.factored else len(self.params)

    def orbit(self, steps: int, from_start: bool = False, keep: bool = True) -> Orbit:
        """The environments of 0 to `steps` positions and the end, or else the start."""
        (start, core, end), squared = self.cores, self.family.squared
        left, right = across(mirrored(start), ONE, squared), across(end, ONE, squared)
        if from_start:
            return Orbit.of(mirrored(core), left, right, squared, steps, keep)
        return Orbit.of(core, right, left, squared, steps, keep)

    def log_norms(self, lengths: np.ndarray) -> np.ndarray:
        return self.orbit(int(lengths.max(initial=0)), keep=False).log_values(lengths)

    def mean_log_norm(self, weights: np.ndarray, gradient: np.ndarray) -> float:
        """Σ weights[length] · log Z(length). Its gradient is added to `gradient`."""
        (start, core, end), squared = self.cores, self.family.squared
        orbit, lengths = self.orbit(len(weights) - 1), np.flatnonzero(weights)
        if not np.isfinite(logs := orbit.log_values(lengths)).all():
            return np.inf
        places, back = orbit.places(np.arange(len(weights))).tolist(), mirrored(core)
        d_start, d_core, d_end = self.layout.unpack(gradient)
        first = across(mirrored(start), ONE, squared)
        left, right = np.zeros_like(first), np.zeros_like(first)
        for length in reversed(range(len(weights))):
            if weights[length]:
                share = weights[length] / orbit.values[places[length]]
                left = left + share * first
                right = right + share * orbit.environments[places[length]]
            left *= np.exp(-orbit.growths[places[length]])
            if length:
                d_core += slope(core, left, orbit.environments[places[length - 1]], squared)
                left = across(back, left, squared)
        d_start += slope(start, ONE, right, squared)
        d_end += slope(end, left, ONE, squared)
        return float(weights[lengths] @ logs)

    def normal_form(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The gauge in which the mean right environment is 1, and the left one diagonal."""
        orbits = [self.orbit(_DEPTH, side) for side in (True, False)]
        start, core, end = self.cores
        left, right = (np.mean(orbit.environments, axis=0) for orbit in orbits)
        root = np.linalg.cholesky(right + 1e-4 * np.eye(self.rank))
        weights, turn = np.linalg.eigh(root.conj().T @ left.T @ root)
        inverse = np.linalg.inv(gauge := root @ turn)
        start, core, end = (
            start @ gauge,
            *(np.tensordot(inverse, c, 1) for c in (core @ gauge, end)),
        )
        weights = weights.clip(0) / weights.sum()
        core = core / np.sqrt(weights @ (np.abs(core) ** 2).sum(axis=(1, 2, 3)))
        end = end / np.sqrt(weights @ (np.abs(end) ** 2).sum(axis=(1, 2, 3)))
        # A loss is per symbol, and each boundary meets only a few of them.
        spectra = [np.full(1, 1 / _DEPTH), weights, weights / _DEPTH]
        return [start / np.linalg.norm(start), core, end], spectra

    def prepared(self, codes: np.ndarray, shared: bool = True) -> Callable[..., np.ndarray]:
        """A `Contraction` of `Sequences.padded`, so that all lengths are one chain for the kernel.

        Its bond has one more state, which is kept by padding, and left for good by the mark.
        """
        own, (rank, size, slices, _) = self.layout, self.shapes[1]
        layout = _unrolled(rank + 1, size + 2, slices, own.parts, own.squared, codes.shape[1])
        rows, ends = Contraction(layout, codes, shared), int(layout.shapes[-1, 4])

        def places(wide: np.ndarray) -> tuple[np.ndarray, ...]:
            """Of the entry for padding, and of the three cores."""
            core = wide[:ends].view(self.family.dtype).reshape(layout.shapes[1, :4])
            end = wide[ends:].view(self.family.dtype).reshape(layout.shapes[-1, :4])
            return core[0, size, 0, :1], core[:1, -1:, :, 1:], core[1:, :size, :, 1:], end[1:]

        def contract(
            params: np.ndarray, weights: np.ndarray = _NONE, gradient: np.ndarray = _NONE
        ) -> np.ndarray:
            wide, found = np.zeros((2, ends + layout.lengths[-1]))
            for place, core in zip(places(wide), [1, *own.unpack(params)], strict=True):
                place[...] = core
            logs = rows(wide, weights, found)
            if len(weights):
                gradient += np.concatenate(places(found)[1:], axis=None).view(float)
            return logs

        return contract


@lru_cache(maxsize=16)
def _unrolled(bond: int, size: int, slices: int, parts: int, squared: bool, width: int) -> Layout:
    """All sites but the end lie in one place. The first takes only the first state's entries."""
    axes = [(bond, size, slices, bond)] * width + [(bond, 1, slices, 1)]
    offsets = [0] * width + [parts * bond * size * slices * bond]
    axes[0], sites = (1, size, slices, bond), tuple(range(-1, width + 1))
    return Layout(axes, parts, squared, sites[1:], sites[:-1], offsets)
