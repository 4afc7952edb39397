"""The scikit-learn face of the tree circuit, and its export."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from tnexp.api.supervised import Classifier
from tnexp.errors import InputError, needs_extra, require_from, require_share, unknown
from tnexp.limits import require_memory
from tnexp.supervised.circuit import Circuits, gates
from tnexp.supervised.descent import Variation, descend, steps_for
from tnexp.supervised.features import Features, shape_of
from tnexp.supervised.stored import NetworkClassifier
from tnexp.supervised.validation import chosen, coded

SOLVERS = GRADIENT, SPSA, REFINED = "gradient", "spsa", "refined"


class CircuitClassifier(Classifier):
    """A quantum circuit: a qubit for each feature, and a binary tree of two-qubit gates.

    With more than two classes, each gets a circuit of its own.

    Parameters
    ----------
    solver : "gradient" differentiates the simulation; "spsa" uses only the circuit's outputs; and
        "refined" trains a noiseless simulation by gradients, and then the circuit by SPSA.
    shots : how often SPSA runs the circuit on each row. None takes exact probabilities.
    damping, dephasing : the noise on both inputs of every gate.
    image_shape : (height, width). None is a square if the features fill one, and else one row.
    epochs : the most passes over the rows. None chooses.
    random_state : seeds the fit.
    """

    NAME = "circuit_classifier"

    def __init__(
        self, solver: str = GRADIENT, *, shots: int | None = None, damping: float = 0.0,
        dephasing: float = 0.0, image_shape: Any = None, epochs: int | None = None,
        random_state: Any = 0,
    ) -> None:  # fmt: skip
        self.solver, self.shots, self.damping, self.dephasing = solver, shots, damping, dephasing
        self.image_shape, self.epochs, self.random_state = image_shape, epochs, random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> NetworkClassifier:
        if self.solver not in SOLVERS:
            raise unknown("solver", self.solver, SOLVERS)
        if self.shots is not None and self.solver == GRADIENT:
            raise InputError("gradients are exact; shots need the solver 'spsa' or 'refined'")
        require_from(1, whole=True, shots=1 if self.shots is None else self.shots)
        require_share(damping=self.damping, dephasing=self.dephasing)
        (classes, labels), features = coded(X, y), Features.of(X, centred=False)
        needed = 2e4 * X.shape[1] * len(classes)
        require_memory(needed, f"a circuit on {X.shape[1]:,} qubits", "use fewer features")
        start = Circuits.start(shape_of(X.shape[1], self.image_shape), len(classes), rng)
        device: dict[str, Any] = {
            "damping": float(self.damping),
            "dephasing": float(self.dephasing),
        }
        device |= {"spsa": self.solver != GRADIENT, "shots": self.shots and int(self.shots)}

        def course(u: np.ndarray, labels: np.ndarray) -> Iterator[Circuits]:
            first = start
            if self.solver == REFINED:
                *_, first = descend(
                    start, u, labels, steps_for(len(u), self.epochs), Variation(), rng
                )
                yield replace(first, **device)
            steps = steps_for(len(u), self.epochs, 2000 if self.solver == SPSA else 400)
            yield from descend(replace(first, **device), u, labels, steps, Variation(), rng)

        choice = chosen(course, features(X), labels, rng, linear=False)
        return self._stored(choice._replace(scale=1.0), features, classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The circuit's own probabilities of reading 0 and 1. They are seldom far from a half."""
        scores = self._scores(X)
        return np.asarray(self.fitted_.network.probabilities(scores))

    def with_noise(self, damping: float, dephasing: float) -> Self:
        """The same gates under other noise."""
        check_is_fitted(self)
        require_share(**(noise := {"damping": damping, "dephasing": dephasing}))
        facts = self.fitted_.training | {"options": self.fitted_.training["options"] | noise}
        other = type(self)(**self.get_params() | noise)
        other.__dict__.update(self.__dict__ | noise)
        return other._adopt(
            replace(self.fitted_, network=replace(self.fitted_.network, **noise), training=facts)
        )

    def to_qasm(self, x: Any, circuit: int = 0) -> str:
        """OpenQASM 2 for one row, without noise. It reads 1 for the second class, or for its own.

        Discarded qubits are reset and used again, so it has one more than the tree has layers.
        """
        check_is_fitted(self)
        with needs_extra("qiskit", "exporting a circuit"):
            from qiskit import QuantumCircuit, qasm2, transpile
        row = validate_data(self, x if np.ndim(x) == 2 else [x], reset=False)
        network, turns = self.fitted_.network, math.pi * self.fitted_.features(row)[0]
        if len(row) != 1 or circuit not in range(len(network.params[0])):
            raise InputError(f"give one row, and a circuit below {len(network.params[0])}")
        unitaries, layers = gates(network.params[0][circuit])[0], network.layers
        program = QuantumCircuit(len(layers) + 1, 1)

        def prepare(depth: int, site: int, qubit: int) -> None:
            if site < 0 or not depth:
                program.reset(qubit)
                program.ry(float(turns[site]) if site >= 0 else 0.0, qubit)
                return
            pairs, places = layers[depth - 1]
            for k in 0, 1:
                prepare(depth - 1, pairs[k, site], qubit + k)
            program.unitary(unitaries[places][site], [qubit + 1, qubit])

        prepare(len(layers), 0, 0)
        program.measure(0, 0)
        return str(qasm2.dumps(transpile(program, basis_gates=["u3", "cx"], optimization_level=1)))
