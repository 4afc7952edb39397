"""Quantum circuits as chains, and chains as circuits."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from tnexp.errors import InputError
from tnexp.models.families import FAMILIES
from tnexp.models.gauge import right_canonical, truncated_svd
from tnexp.models.network import TensorNetwork


def chain_of_circuit(
    gates: Iterable[tuple[int, np.ndarray]], wires: int, dimension: int = 2, ancillas: bool = False
) -> TensorNetwork:
    """The distribution of measuring a local circuit that starts from |0...0⟩, as a Born machine.

    A gate (k, U) acts on wire k, or on wires k and k + 1 with k as the slower index of U. Each
    gate across a bond multiplies it by d² at most. With `ancillas`, wires 1, 3, ... are not read,
    and the result is an LPS with purification d.
    """
    d = dimension
    if wires < 1 or (ancillas and wires % 2):
        raise InputError("a circuit needs a wire, and with ancillas an even number of them")
    cores = [np.eye(d, dtype=complex)[0].reshape(1, d, 1) for _ in range(wires)]
    for wire, gate in gates:
        span = {(d, d): 1, (d * d, d * d): 2}.get(np.shape(gate), 0)
        if not span or not 0 <= wire <= wires - span:
            raise InputError(f"a gate of shape {np.shape(gate)} does not fit at wire {wire}")
        if span == 1:
            cores[wire] = np.einsum("yx,axb->ayb", gate, cores[wire])
            continue
        # Regroup as (out, in) of the first wire against (out, in) of the second, and split.
        regrouped = np.reshape(gate, (d, d, d, d)).transpose(0, 2, 1, 3).reshape(d * d, d * d)
        first, values, second, _ = truncated_svd(regrouped, d * d, 1e-30)
        left = np.einsum("yxk,axb->aybk", (first * values).reshape(d, d, -1), cores[wire])
        right = np.einsum("kyx,axb->akyb", second.reshape(-1, d, d), cores[wire + 1])
        cores[wire] = left.reshape(len(left), d, -1)
        cores[wire + 1] = right.reshape(-1, d, right.shape[3])
    if not ancillas:
        return TensorNetwork.of(FAMILIES["bm_complex"], [core[:, :, None] for core in cores])
    pairs = zip(cores[::2], cores[1::2], strict=True)
    cores = [np.tensordot(seen, unseen, 1) for seen, unseen in pairs]
    return TensorNetwork.of(FAMILIES["lps_complex"], cores)


class Registers(NamedTuple):
    """How many qubits hold the bond, a symbol and a purification index, lowest bits first."""

    bond: int
    symbol: int
    purification: int

    @classmethod
    def of(cls, chain: TensorNetwork) -> Registers:
        if not chain.family.squared:
            raise InputError(
                f"only a Born machine or an LPS is a circuit, and this is {chain.family.name}"
            )
        sizes = (chain.rank, max(2, *chain.sizes), chain.purification)
        return cls(*((size - 1).bit_length() for size in sizes))


def site_unitaries(chain: TensorNetwork) -> list[np.ndarray]:
    """For each site a unitary that takes |0, 0, a⟩ to Σ A[a, x, β, b] |β, x, b⟩.

    Apply each in turn, measure the symbol, and reset the symbol and the purification: the outcomes
    are exact samples (Huggins et al., arXiv:1803.11537). In right-canonical form a core is an
    isometry, which is completed here.
    """
    bond, symbol, purification = (2**qubits for qubits in Registers.of(chain))
    unitaries = []
    for core in right_canonical(chain.cores):
        left, size, slices, right = core.shape
        isometry = np.zeros((purification, symbol, bond, left), complex)
        isometry[:slices, :size, :right] = core.transpose(2, 1, 3, 0)
        columns = isometry.reshape(-1, left)
        unitaries.append(np.hstack([columns, null_space(columns.conj().T)]))
    return unitaries
