"""A tree of two-qubit gates as a classifier (Huggins et al., arXiv:1803.11537).

A feature x from 0 to 1 is the qubit (cos πx/2, sin πx/2). A gate is exp(iH), with H a sum of the 16
products of two Pauli matrices, and its second qubit is then discarded. So a message is one qubit's
density matrix, kept as (1, ⟨X⟩, ⟨Y⟩, ⟨Z⟩). The last qubit reads 1 for the circuit's class.
Arrays are (circuit, node, entry, row).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_softmax

from tnexp.supervised.descent import Arrays, Backward, Network
from tnexp.supervised.features import Shape, pairings

_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
PAIRS = np.array([np.kron(first, second) for first in _PAULIS for second in _PAULIS])
_ZERO = np.array([1.0, 0, 0, 1])
# The loss takes this many times ⟨Z⟩ as log-odds.
_SHARPNESS = 30.0


def gates(angles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """exp(iH) for angles (..., 16), and H's eigenvalues and eigenvectors."""
    values, vectors = np.linalg.eigh(np.tensordot(angles, PAIRS, 1))
    return (vectors * np.exp(1j * values)[..., None, :]) @ _adjoint(vectors), values, vectors


def _adjoint(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(-1, -2)


def _in_paulis(matrices: np.ndarray) -> np.ndarray:
    """Re tr(P M) for each of the 16 products P."""
    return np.asarray(
        (matrices.reshape(*matrices.shape[:-2], 16) @ PAIRS.reshape(16, 16).conj().T).real
    )


@dataclass(frozen=True, eq=False)
class Circuits(Network):
    """Angles (circuit, gate, 16): one circuit for two classes, and else one for each.

    Both inputs of every gate suffer amplitude `damping`, and then `dephasing`, which shrinks
    coherences by that share. With `spsa`, training uses only the circuits' outputs, each from
    so many `shots`, or exact.
    """

    NAME = "circuit"
    DECAY = SMOOTHING = 0.0
    shape: Shape
    damping: float = 0.0
    dephasing: float = 0.0
    spsa: bool = False
    shots: int | None = None

    @classmethod
    def start(cls, shape: Shape, classes: int, rng: np.random.Generator) -> Circuits:
        """Each gate is near half of a swap, which averages its inputs. So all reach the output."""
        count = sum(pairs.shape[1] for pairs in pairings(shape))
        angles = rng.normal(0, 0.05, (classes if classes > 2 else 1, count, 16))
        angles[..., [5, 10, 15]] += np.pi / 8
        return cls([angles.astype(np.float32)], shape)

    @cached_property
    def layers(self) -> list[tuple[np.ndarray, slice]]:
        """Each one's pairs, and the places of their gates."""
        layers = pairings(self.shape)
        ends = np.cumsum([0, *(pairs.shape[1] for pairs in layers)]).tolist()
        return list(zip(layers, map(slice, ends[:-1], ends[1:], strict=True), strict=True))

    @property
    def rates(self) -> Sequence[float]:
        return [0.01 if self.spsa else 0.03]

    @property
    def _noise(self) -> np.ndarray:
        """What it makes of the 16 products on a gate's way in."""
        across = math.sqrt(1 - self.damping) * (1 - self.dephasing)
        one = np.diag([1, across, across, 1 - self.damping])
        one[3, 0] = self.damping
        return np.kron(one, one)

    def measured(self, u: np.ndarray) -> tuple[np.ndarray, Backward]:
        """⟨Z⟩ as (row, circuit), and the way back."""
        unitaries, values, vectors = gates(self.params[0])
        after = PAIRS[::4] @ unitaries[..., None, :, :]
        watched = _adjoint(unitaries)[..., None, :, :] @ after
        tensors = (_in_paulis(watched) / 4 @ self._noise).astype(u.dtype)
        turns, tape = np.float32(np.pi) * u.T[None], []
        sites = np.stack([np.ones_like(turns), np.sin(turns), 0 * turns, np.cos(turns)], axis=2)
        for pairs, places in self.layers:
            first, second = inputs = sites[:, pairs].swapaxes(0, 1)
            second[:, pairs[1] < 0] = _ZERO[:, None]
            products = (first[:, :, :, None] * second[:, :, None]).reshape(*first.shape[:2], 16, -1)
            sites = tensors[:, places] @ products
            tape.append((inputs, products))

        def backward(errors: np.ndarray) -> Arrays:
            pull = np.eye(4, dtype=u.dtype)[3][:, None] * errors.T[:, None, None]
            slopes = np.empty_like(tensors)
            for (pairs, places), ((first, second), products) in zip(
                self.layers[::-1], tape[::-1], strict=True
            ):
                slopes[:, places] = pull @ products.swapaxes(2, 3)
                if places.start:
                    pulled = (tensors[:, places].swapaxes(2, 3) @ pull).reshape(
                        *first.shape[:2], 4, 4, -1
                    )
                    pull = np.empty((len(pulled), pairs.max() + 2, 4, len(u)), u.dtype)
                    pull[:, pairs[0]] = np.einsum("ckabn,ckbn->ckan", pulled, second)
                    pull[:, pairs[1]] = np.einsum("ckabn,ckan->ckbn", pulled, first)
                    pull = pull[:, :-1]
            # The gradient at each unitary, and then through exp by its divided differences.
            at_gates = (after @ np.tensordot(slopes @ self._noise.T, PAIRS, 1)).sum(axis=-3) / 2
            sums, gaps = (values[..., :, None] + sign * values[..., None, :] for sign in (1, -1))
            differences = -1j * np.exp(-0.5j * sums) * np.sinc(gaps / (2 * np.pi))
            turned = (_adjoint(vectors) @ at_gates @ vectors) * differences
            return [_in_paulis(vectors @ turned @ _adjoint(vectors)).astype(u.dtype)]

        return sites[:, 0, 3].T, backward

    @staticmethod
    def _scored(measured: np.ndarray) -> np.ndarray:
        return -_SHARPNESS * (
            measured * np.array([-0.5, 0.5], measured.dtype) if measured.shape[1] == 1 else measured
        )

    def forward(self, u: np.ndarray, rng: Any = None) -> tuple[np.ndarray, Backward]:
        measured, backward = self.measured(u)
        return self._scored(measured), lambda e: backward(
            -_SHARPNESS * (np.diff(e) / 2 if e.shape[1] == 2 else e)
        )

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Those of reading 1, as shares of their sum over the classes."""
        ones = (1 + scores / _SHARPNESS * (2 if scores.shape[1] == 2 else 1)).clip(1e-12)
        return np.asarray(ones / ones.sum(axis=1, keepdims=True))

    def gradient(self, u: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Arrays:
        """SPSA moves all angles at once by random signs, and compares two evaluations."""
        if not self.spsa:
            return super().gradient(u, labels, rng)
        signs, losses = rng.choice(np.array([-1, 1], np.float32), self.params[0].shape), []
        width = 0.05 if self.shots else 0.005  # shot noise would drown a small difference
        for step in width * signs, -width * signs:
            found = replace(self, params=[self.params[0] + step]).measured(u)[0]
            if self.shots:
                found = 1 - 2 * rng.binomial(self.shots, ((1 - found) / 2).clip(0, 1)) / self.shots
            losses.append(
                -log_softmax(self._scored(found), axis=1)[np.arange(len(u)), labels].sum()
            )
        return [signs * np.float32((losses[0] - losses[1]) / (2 * width))]
