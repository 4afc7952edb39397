"""The search, and the best circuit's outcomes."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tnexp.experiments.circuit_born.work import EDGES, PATTERNS, QUBITS
from tnexp.plots.style import panels
from tnexp.runner.results import Result


def figures(result: Result) -> dict[str, Figure]:
    frame, best = result.frame, result.frame.loc[result.frame["nll"].idxmin()]
    titles = ["The population's best", f"Outcomes of {best['variant']}, {best['layers']} layers"]
    figure, (search, outcomes) = panels(titles, size=(4.8, 3.6))
    depths = sorted({*frame["layers"]})
    for row in frame.itertuples():
        style: dict[str, Any] = {
            "color": f"C{list(EDGES).index(row.variant)}",
            "ls": ["-", "--", ":"][depths.index(row.layers) % 3],
        }
        search.plot(row.history, label=f"{row.variant}, {row.layers} layers", **style)
    search.axhline(math.log(len(PATTERNS)), color="black", lw=0.8, label="optimum, ln 6")
    search.set(xlabel="Generation", ylabel="NLL")
    search.legend(fontsize=8, ncols=2)
    states = np.arange(2**QUBITS)
    outcomes.bar(states, best["probabilities"], color="#1f5fd0", label="circuit")
    outcomes.plot(PATTERNS, np.full(len(PATTERNS), 1 / len(PATTERNS)), "k_", ms=12, label="data")
    outcomes.set_xticks(
        states, [f"{k:04b}"[:2] + "\n" + f"{k:04b}"[2:] for k in states], fontsize=7
    )
    outcomes.set(xlabel="Image", ylabel="Probability", ylim=(0, 1.25 * outcomes.get_ylim()[1]))
    outcomes.set_axisbelow(True)
    outcomes.legend(fontsize=8, ncols=2)
    return {"": figure}
