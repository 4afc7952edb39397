"""`SequenceModel` beside hmmlearn's `CategoricalHMM`, on held-out sequences.

tnexp's time is its whole `fit` on one core: validation, several starts, and all. hmmlearn gets its
fastest implementation, and is timed up to its first iteration that comes within 0.1% of tnexp's
NLL, or of the best that it reaches itself. Looking at the test sequences for that favours it.
"""

import logging
import time

import numpy as np
import pandas as pd
from hmmlearn.hmm import CategoricalHMM

from tnexp import SequenceModel
from tnexp.contraction.threads import one_core
from tnexp.data.alphabet import Alphabet, RawSequences
from tnexp.experiments.correlation.work import manual, series

STATES, BORN = (4, 16, 64), ("bm_real", "bm_complex")
# hmmlearn goes on for at most this many times as long as tnexp took, and this many iterations.
_PATIENCE, _ITERATIONS = 20, 500


def generated(rng: np.random.Generator) -> list[np.ndarray]:
    """500 sequences of 20 to 380 symbols out of 10, from a sparse HMM of 24 states."""
    moving, emitting = (
        rng.dirichlet(np.full(n, a), 24).cumsum(axis=1) for n, a in ((24, 0.1), (10, 0.3))
    )
    states, symbols = rng.integers(24, size=500), []
    for _ in range(380):
        states = (moving[states, :-1] < rng.random((500, 1))).sum(axis=1)
        symbols.append((emitting[states, :-1] < rng.random((500, 1))).sum(axis=1))
    return [row[: rng.integers(20, 381)] for row in np.transpose(symbols)]


def splits() -> dict[str, list[list[np.ndarray]]]:
    """Training and test sequences, as codes."""

    def coded(raw: RawSequences) -> list[np.ndarray]:
        return np.split(Alphabet.of(raw).encode(raw).codes, raw.lengths.cumsum()[:-1])

    text = np.split(coded(RawSequences.of([manual()[125_000:250_000]]))[0], 25)
    every = {
        "biofam": coded(series("biofam")),
        "generated": generated(np.random.default_rng(1)),
        "text": text,
    }
    return {
        name: [[s for k, s in enumerate(each) if k % 5 != 1], each[1::5]]
        for name, each in every.items()
    }


def ours(train: list, test: list, name: str, rank: int) -> tuple[float, float]:
    start = time.perf_counter()
    model = SequenceModel(name, rank).fit(train)
    seconds = time.perf_counter() - start
    return -model.score_samples(test).sum() / sum(map(len, test)), seconds


def theirs(train: list, test: list, states: int, goal: float, most: float) -> tuple[float, float]:
    """Its best NLL, and the time to come close to the worse of that and the `goal`."""
    fit, held = ((np.concatenate(each)[:, None], list(map(len, each))) for each in (train, test))
    model = CategoricalHMM(
        states,
        n_iter=1,
        implementation="scaling",
        random_state=0,
        emissionprob_prior=1.01,
        startprob_prior=1.01,
        transmat_prior=1.01,
    )
    nlls, times = [], [0.0]
    while times[-1] < most and len(nlls) < _ITERATIONS:
        start = time.perf_counter()
        model.fit(*fit).init_params = ""
        times.append(times[-1] + time.perf_counter() - start)
        nlls.append(-model.score(*held) / len(held[0]))
    return min(nlls), times[1 + int(np.argmax(np.less(nlls, 1.001 * max(goal, min(nlls)))))]


def main() -> pd.DataFrame:
    logging.disable()
    rows = []
    with one_core():
        for name in "hmm", *BORN:  # compiles
            ours(["0110" * 9] * 9, ["01"], name, 2)
        for name, (train, test) in splits().items():
            for states in STATES:
                nll, seconds = ours(train, test, "hmm", states)
                row = {"data": name, "states": states, "nll": nll, "seconds": seconds}
                rival = theirs(train, test, states, nll, _PATIENCE * seconds)
                row |= {
                    "hmmlearn_nll": rival[0],
                    "hmmlearn_seconds": rival[1],
                    "ratio": rival[1] / seconds,
                }
                for other in "mps_pos", *BORN[: 2 if states < 64 else 1]:
                    row[other], row[f"{other}_seconds"] = ours(train, test, other, states)
                rows.append(row)
    return pd.DataFrame(rows)
