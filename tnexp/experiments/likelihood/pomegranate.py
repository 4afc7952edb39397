"""Both baselines on a second engine, pomegranate. It is optional, because it brings PyTorch."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from tnexp.data.rows import Rows
from tnexp.models.bayesnet import BayesNet, Graph
from tnexp.models.hmm import HiddenMarkov

# pomegranate computes in single precision, and gives NaN for a state or a symbol with no count.
_PSEUDO_COUNT = 1e-20


def start() -> None:
    """Import the engine, and keep it to one core like every other cell."""
    import pomegranate.bayesian_network
    import pomegranate.hmm  # noqa: F401
    import torch

    torch.set_num_threads(1)


def _tensors(rows: Rows) -> tuple[Any, Any]:
    import torch

    return torch.tensor(rows.codes).long(), torch.tensor(rows.weights).float()


def _distribution(values: Any) -> np.ndarray:
    table = np.array(values, float)
    return table / table.sum(axis=-1, keepdims=True)


def baum_welch_steps(start: HiddenMarkov, rows: Rows) -> Iterator[HiddenMarkov]:
    """The HMM after each of pomegranate's steps, without end.

    Its HMMs are the same at every position, so each position gets states of its own.
    """
    from pomegranate.distributions import Categorical
    from pomegranate.hmm import SparseHMM

    widest = max(rows.sizes)
    layers = []
    for table in start.emissions:
        padded = np.pad(
            table, [(0, 0), (0, widest - table.shape[1])], constant_values=_PSEUDO_COUNT
        )
        layers.append(
            [Categorical(row[None].astype("f4"), pseudocount=_PSEUDO_COUNT) for row in padded]
        )
    states = [state for layer in layers for state in layer]
    edges = [
        (source, target, max(float(chance), _PSEUDO_COUNT))
        for (before, after), table in zip(pairwise(layers), start.transitions, strict=True)
        for source, row in zip(before, table, strict=True)
        for target, chance in zip(after, row, strict=True)
    ]
    starts, ends = np.zeros((2, len(states)), "f4")
    starts[: len(layers[0])], ends[-len(layers[-1]) :] = start.initial, 1
    model = SparseHMM(states, edges, starts, ends, check_data=False)
    codes, weights = _tensors(rows)
    cuts = np.cumsum([table.size for table in start.transitions])[:-1]
    while True:
        model.summarize(codes[:, :, None], sample_weight=weights)
        model.from_summaries()
        moves = zip(
            np.split(model._edge_log_probs.exp().numpy(), cuts), start.transitions, strict=True
        )
        yield HiddenMarkov(
            _distribution(model.starts.exp().numpy()[: len(layers[0])]),
            [_distribution(flat.reshape(table.shape)) for flat, table in moves],
            [
                _distribution([state.probs[0, :size].numpy() for state in layer])
                for layer, size in zip(layers, rows.sizes, strict=True)
            ],
        )


def fit_network(rows: Rows, graph: Graph) -> BayesNet:
    """The tables for a given graph, by pomegranate's estimator."""
    from pomegranate.bayesian_network import BayesianNetwork

    model = BayesianNetwork(structure=tuple(graph)).fit(*_tensors(rows))
    return BayesNet(graph, [_distribution(node.probs[0].numpy()) for node in model.distributions])
