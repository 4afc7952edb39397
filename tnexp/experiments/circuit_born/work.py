"""Four qubits, one for each pixel of 2 × 2 bars and stripes (Benedetti et al., arXiv:1801.07686).

Layers alternate: a rotation of each qubit about X and then Z, and exp(-iθ XX / 2) on each edge.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np

from tnexp.data.benchmarks import bars_and_stripes
from tnexp.runner.cells import Outcome

QUBITS = 4
EDGES = {
    "line": list(pairwise(range(QUBITS))),
    "star": [(0, k) for k in range(1, QUBITS)],
    "all": list(combinations(range(QUBITS), 2)),
}
PATTERNS = bars_and_stripes(2).reshape(-1, QUBITS) @ 2 ** np.arange(QUBITS)
_STATES = np.arange(2**QUBITS)


def gates(variant: str, layers: int) -> list[tuple[str, int]]:
    """Each is about an axis, on the qubits whose bits are set."""
    turns = [(axis, 1 << qubit) for axis in "XZ" for qubit in range(QUBITS)]
    links = [("X", 1 << a | 1 << b) for a, b in EDGES[variant]]
    return [gate for layer in range(layers) for gate in (links if layer % 2 else turns)]


def probabilities(circuit: Sequence[tuple[str, int]], angles: np.ndarray) -> np.ndarray:
    """(outcome, member) for a population's angles (gate, member)."""
    state = np.zeros((len(_STATES), angles.shape[1]), complex)
    state[0] = 1
    for (axis, bits), angle in zip(circuit, angles / 2, strict=True):
        turned = (
            state[_STATES ^ bits]
            if axis == "X"
            else np.where(_STATES & bits, -1, 1)[:, None] * state
        )
        state = np.cos(angle) * state - 1j * np.sin(angle) * turned
    return np.asarray(np.abs(state) ** 2)


def train(
    variant: str, layers: int, generations: int, _parents: Sequence[bytes], rng: np.random.Generator
) -> Outcome:
    """By differential evolution, which sees only each member's NLL."""
    from scipy.optimize import differential_evolution

    circuit, history = gates(variant, layers), list[float]()

    def nll(angles: np.ndarray) -> np.ndarray:
        found = -np.log(probabilities(circuit, angles)[PATTERNS] + 1e-300).mean(axis=0)
        history.append(min([found.min(), *history[-1:]]))
        return np.asarray(found)

    best = differential_evolution(
        nll, [(-2 * np.pi, 2 * np.pi)] * len(circuit), strategy="best1bin",
        maxiter=generations, popsize=6, tol=0, mutation=(0.4, 0.9), recombination=0.9, seed=rng,
        polish=False, vectorized=True, updating="deferred",
    )  # fmt: skip
    outcomes = probabilities(circuit, best.x[:, None])[:, 0]
    row = {"nll": float(best.fun), "n_params": len(circuit), "probabilities": outcomes.tolist()}
    return Outcome(row | {"history": np.array(history).tolist()}, is_model=False)
