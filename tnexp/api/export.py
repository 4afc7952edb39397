"""Models in other tools' formats."""

import json

from tnexp.api import model_file
from tnexp.api.labelled import LabelledMixture
from tnexp.errors import InputError, needs_extra
from tnexp.models.circuits import Registers, site_unitaries
from tnexp.models.hmm import hmm_of_chain

# A column takes about 4^qubits gates.
MAX_QUBITS, MAX_GATES = 8, 2_000_000


def to_hmm(model: LabelledMixture) -> bytes:
    hmm = hmm_of_chain(model.density.as_chain())
    arrays = {"initial": hmm.initial}
    arrays |= {f"transition_{k}": table for k, table in enumerate(hmm.transitions)}
    arrays |= {f"emission_{k}": table for k, table in enumerate(hmm.emissions)}
    meta = {"model": "hmm_tables", **model.codebook.to_meta(model.order)}
    return model_file.pack(meta, arrays, sparse=True)


def to_qasm(model: LabelledMixture) -> bytes:
    """OpenQASM 2 for a measure-and-reset circuit. Register `c<k>` receives column k's code."""
    chain, columns = model.density.as_chain(), [model.codebook.columns[k] for k in model.order]
    registers = Registers.of(chain)
    width = sum(registers)
    if width > MAX_QUBITS or len(columns) * 4**width > MAX_GATES:
        raise InputError(
            f"the circuit needs {width} qubits and about {len(columns) * 4**width:,} gates; the "
            f"limits are {MAX_QUBITS} and {MAX_GATES:,}; fit a lower rank"
        )
    with needs_extra("qiskit", "export --to qasm"):
        from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, qasm2, transpile

    circuit = QuantumCircuit(QuantumRegister(width, "q"))
    notes = ["Each register holds one column: its value, with bit 0 lowest, indexes the labels."]
    for site, (column, unitary) in enumerate(zip(columns, site_unitaries(chain), strict=True)):
        bits = ClassicalRegister(max(1, (len(column.labels) - 1).bit_length()), f"c{site}")
        circuit.add_register(bits)
        circuit.unitary(unitary, range(width))
        circuit.measure(range(registers.bond, registers.bond + len(bits)), bits)
        circuit.reset(range(registers.bond, width))
        notes.append(f"{bits.name}: {json.dumps({'column': column.name, 'labels': column.labels})}")
    gates = transpile(circuit, basis_gates=["u3", "cx"], optimization_level=1, seed_transpiler=0)
    version, body = qasm2.dumps(gates).split("\n", 1)
    return "\n".join([version, *(f"// {note}" for note in notes), body, ""]).encode()


FORMATS = {"hmm": to_hmm, "qasm": to_qasm}
