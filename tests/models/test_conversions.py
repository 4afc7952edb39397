import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chisquare, unitary_group

from tnexp.data.codebook import Codebook, Column
from tnexp.models.circuits import Registers, chain_of_circuit, site_unitaries
from tnexp.models.hmm import HiddenMarkov, chain_of_hmm
from tnexp.models.mixture import Mixture

from support import joint, make_network, refusal, save, tnexp


def hmm_joint(hmm):
    table = hmm.initial
    for site, emission in enumerate(hmm.emissions):
        table = table[..., None, :] * emission.T
        table = table @ hmm.transitions[site] if site < len(hmm.transitions) else table.sum(-1)
    return table


def test_an_hmm_becomes_cores_of_its_own_rank():
    rng = np.random.default_rng(0)
    moves = [rng.dirichlet(np.ones(3), 3) for _ in range(2)]
    hmm = HiddenMarkov(
        rng.dirichlet(np.ones(3)), moves, [rng.dirichlet(np.ones(d), 3) for d in (2, 4, 3)]
    )
    assert chain_of_hmm(hmm).rank == 3
    np.testing.assert_allclose(joint(chain_of_hmm(hmm)), hmm_joint(hmm), atol=1e-14, rtol=0)


@pytest.mark.parametrize("sizes", [(4,), (2, 2, 2, 2), (5, 2, 6, 4)])
@pytest.mark.parametrize("name", ["hmm", "mps_pos"])
@pytest.mark.parametrize("members", [1, 2])
def test_export_to_hmm_keeps_every_probability(name, sizes, members):
    chain = make_network(name, sizes, 3)
    if len(sizes) > 1:
        chain.cores[2][1] = 0  # a dead end
    save(chain := Mixture.of(chain, *[make_network(name, sizes, 2, 1)][: members - 1]))
    tnexp("export", "m.npz", "--to", "hmm", "-o", "h.npz")
    arrays = np.load("h.npz")
    tables = [
        [arrays[f"{kind}_{k}"] for k in range(len(sizes) - less)]
        for kind, less in [("transition", 1), ("emission", 0)]
    ]
    hmm = HiddenMarkov(arrays["initial"], *tables)
    np.testing.assert_allclose(hmm_joint(hmm), joint(chain), atol=1e-14, rtol=0)
    for table in (hmm.initial, *hmm.transitions, *hmm.emissions):
        np.testing.assert_allclose(table.sum(axis=-1), 1)
    for size, emission in zip(sizes, hmm.emissions, strict=True):
        assert len(emission) <= chain.rank * (1 if name == "hmm" else min(size, chain.rank))


@pytest.mark.parametrize("ancillas", [False, True])
@pytest.mark.parametrize(("dimension", "wires", "depth"), [(2, 8, 1), (2, 8, 4), (3, 4, 3)])
def test_a_circuit_becomes_a_chain(dimension, wires, depth, ancillas):
    rng = np.random.default_rng(0)
    gates = [(1, unitary_group.rvs(dimension, random_state=rng))]
    for layer in range(depth):
        gates += [
            (k, unitary_group.rvs(dimension**2, random_state=rng))
            for k in range(layer % 2, wires - 1, 2)
        ]
    state = np.eye(dimension**wires)[0]
    for wire, gate in gates:
        state = np.einsum("yx,axb->ayb", gate, state.reshape(dimension**wire, len(gate), -1))
    expected = np.abs(state.reshape([dimension] * wires)) ** 2
    expected = expected.sum(axis=tuple(range(1, wires, 2))) if ancillas else expected
    chain = chain_of_circuit(gates, wires, dimension, ancillas)
    np.testing.assert_allclose(joint(chain), expected, atol=1e-13, rtol=0)
    assert chain.rank <= dimension ** (depth + 1)


@pytest.mark.parametrize("name", ["bm_real", "bm_complex", "lps_real", "lps_complex"])
def test_the_unitaries_keep_every_probability(name):
    chain = make_network(name, (3, 2, 4), 3)
    bond, symbol, hidden = (2**qubits for qubits in Registers.of(chain))
    states = np.eye(bond)[0] * np.eye(bond)  # a density matrix for each outcome so far
    for unitary in site_unitaries(chain):
        np.testing.assert_allclose(unitary @ unitary.conj().T, np.eye(len(unitary)), atol=1e-12)
        kraus = unitary[:, :bond].reshape(hidden, symbol, bond, bond)
        states = np.einsum("mxba,...ac,mxdc->...xbd", kraus, states, kraus.conj())
    found = np.einsum("...aa", states)[:3, :2, :4]
    np.testing.assert_allclose(found, joint(chain), atol=1e-13, rtol=0)
    assert Registers.of(make_network(name, (3, 2, 4) * 20, 3)) == Registers.of(chain)


@pytest.mark.parametrize("name", ["bm_real", "lps_complex"])
def test_an_exported_circuit_gives_the_distribution_on_aer(name):
    from qiskit import QuantumCircuit
    from qiskit_aer import AerSimulator

    chain = make_network(name, (3, 2, 3), 2)
    columns = [
        Column("a\nqreg", ("x", "é", "z")),
        Column("b", ("0", "1")),
        Column("c", ("p", "q", "r")),
    ]
    save(chain, Codebook(tuple(columns)))
    tnexp("export", "m.npz", "--to", "qasm", "-o", "m.qasm")
    note = re.search("// c0: (.*)", Path("m.qasm").read_text())[1]
    assert json.loads(note) == {"column": "a\nqreg", "labels": ["x", "é", "z"]}

    simulator = AerSimulator(shot_branching_enable=True, max_parallel_threads=1, seed_simulator=0)
    counts = np.zeros((3, 2, 3))
    outcomes = simulator.run(QuantumCircuit.from_qasm_file("m.qasm"), shots=20_000).result()
    for bits, count in outcomes.get_counts().items():
        counts[tuple(int(register, 2) for register in reversed(bits.split()))] = count
    assert chisquare(counts.ravel(), 20_000 * joint(chain).ravel()).pvalue > 1e-4


@pytest.mark.parametrize(
    ("name", "rank", "form", "message"),
    [
        ("bm_real", 2, "hmm", "only hmm and mps_pos"),
        ("hmm", 2, "qasm", "only a Born"),
        ("lps_real", 70, "qasm", "9 qubits"),
    ],
)
def test_exports_that_cannot_be_are_refused(name, rank, form, message):
    save(make_network(name, (2, 2, 2), rank))
    assert message in refusal("export", "m.npz", "--to", form, "-o", "out")
    assert not Path("out").exists()
