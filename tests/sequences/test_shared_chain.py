"""A shared chain's answers and gradient, against the enumeration of the chain written out."""

import itertools

import numpy as np
import pytest

from tnexp.data.ragged import Sequences
from tnexp.models import decay, sequences
from tnexp.models.families import FAMILIES
from tnexp.models.mixture import Impossible
from tnexp.models.network import TensorNetwork
from tnexp.models.shared import SharedChain
from tnexp.optimise.objectives import SequenceNLL

from support import TABLE_NAMES, given, joint, make_network

RNG = np.random.default_rng
ROWS = [[0, 2, 1, 1], [1], [], [-1, 2, -1, 0, 1], [2, 2], [0, 1, -1], [-1, -1], [1, 0, 2, 2]]
each_family = pytest.mark.parametrize("name", TABLE_NAMES)


def shared(name, size=3, rank=3, seed=0):
    return SharedChain.of(FAMILIES[name], make_network(name, [1, size, 1], rank, seed).cores)


def of_matrices(name, start, matrices, end):
    cores = [np.reshape(start, (1, 1, 1, -1)), np.transpose(matrices, (1, 0, 2))[:, :, None]]
    return SharedChain.of(FAMILIES[name], [*cores, np.reshape(end, (-1, 1, 1, 1))])


def every(chain, length):
    start, core, end = chain.cores
    return joint(TensorNetwork.of(chain.family, [start, *[core] * length, end]))[0, ..., 0]


def ragged(rows, size=3):
    codes = np.array([code for row in rows for code in row], np.int16)
    return Sequences(codes, np.array(list(map(len, rows))), size)


@each_family
def test_scores_match_enumeration(name):
    chain = shared(name)
    wanted = [given(every(chain, len(row)), row).sum() for row in ROWS]
    np.testing.assert_allclose(np.exp(sequences.log_prob(chain, ragged(ROWS))), wanted, rtol=1e-10)


@each_family
def test_the_loss_matches_the_scores_and_its_gradient_finite_differences(name):
    chain, rows = shared(name), [row for row in ROWS if max(row, default=-1) >= 0]
    objective = SequenceNLL(ragged(rows).padded())
    loss, gradient = objective(chain)
    wanted = -sequences.log_prob(chain, ragged(rows)).sum() / sum(map(len, rows))
    assert loss == pytest.approx(wanted) == objective.loss(chain)
    steps = 1e-6 * np.eye(len(gradient))
    ups, downs = (
        [objective(chain.with_params(chain.params + s * h))[0] for h in steps] for s in (1, -1)
    )
    np.testing.assert_allclose(gradient, np.subtract(ups, downs) / 2e-6, atol=1e-6, rtol=1e-5)


@each_family
def test_the_gradient_of_z_holds_beyond_the_point_where_environments_repeat(name):
    chain, weights = shared(name), np.bincount([3, 400, 401], [0.2, 0.5, 0.3])
    assert 0 < len(chain.orbit(401).growths) < 400
    chain.mean_log_norm(weights, gradient := np.zeros(len(chain.params)))
    step = 1e-6 * RNG(0).normal(size=len(gradient))
    up, down = (
        chain.with_params(chain.params + h).log_norms(np.arange(402)) for h in (step, -step)
    )
    assert gradient @ step == pytest.approx(weights @ (up - down) / 2, rel=1e-5)
    gaps = ragged([[-1] * 401])
    assert sequences.log_prob(chain, gaps) == pytest.approx(0, abs=1e-9)


@each_family
@pytest.mark.parametrize("stretch", [2, 1024])
def test_gaps_match_enumeration(name, stretch, monkeypatch):
    monkeypatch.setattr(sequences, "_STRETCH", stretch)
    chain, data = shared(name), ragged(rows := [*ROWS, [-1, 0, 0], [1, 1, 0, 1, -1]])
    found = {p: c for pair in sequences.posteriors(chain, data) for p, c in zip(*pair, strict=True)}
    assert sorted(found) == np.flatnonzero(data.codes < 0).tolist()
    for place, chances in found.items():
        row = rows[owner := data.owners(place)]
        table = np.moveaxis(given(every(chain, len(row)), row), place - data.starts[owner], 0)
        np.testing.assert_allclose(chances, table.reshape(3, -1).sum(axis=1) / table.sum())


@each_family
def test_the_next_symbol_matches_enumeration(name):
    chain, lengths = shared(name), np.array([5, 4, 1, 6, 3, 5, 5, 6])
    found = sequences.following(chain, ragged(ROWS), lengths)
    for row, length, chances in zip(ROWS, lengths, found, strict=True):
        table = np.moveaxis(given(every(chain, length), row), len(row), 0)
        np.testing.assert_allclose(chances, table.reshape(3, -1).sum(axis=1) / table.sum())


@each_family
@pytest.mark.parametrize("prefix", [[], [2, 0]])
def test_samples_match_enumeration(name, prefix):
    chain = shared(name)
    wanted = every(chain, len(prefix) + 3)[tuple(prefix)].ravel()
    drawn = sequences.sample(chain, 100_000, 3, np.array(prefix, np.int16), RNG(0))
    counts, wanted = np.bincount(drawn @ [9, 3, 1], minlength=27), 1e5 * wanted / wanted.sum()
    assert (np.abs(counts - wanted) < 4.5 * np.sqrt(wanted + 1)).all()


@pytest.mark.parametrize("name", ["hmm", "mps_pos"])
def test_the_best_path_matches_enumeration(name):
    chain, data = shared(name), ragged(ROWS)
    start, core, end = (each[:, :, 0] for each in chain.cores)
    for row, found in zip(
        ROWS, np.split(sequences.best_paths(chain, data), data.starts[1:]), strict=True
    ):
        steps = [core.sum(axis=1) if x < 0 else core[:, x] for x in row]

        def value(path, steps=steps):
            moves = [step[a, b] for step, a, b in zip(steps[1:], path, path[1:], strict=False)]
            return (start.ravel() @ steps[0])[path[0]] * np.prod(moves) * end.ravel()[path[-1]]

        paths = itertools.product(range(3), repeat=len(row))
        assert tuple(found) == (max(paths, key=value) if row else ())


@pytest.mark.parametrize("name", [name for name in TABLE_NAMES if FAMILIES[name].squared])
def test_the_normal_form_keeps_the_distribution(name):
    chain = shared(name)
    np.testing.assert_allclose(every(chain.with_cores(chain.normal_form()[0]), 4), every(chain, 4))


@each_family
def test_a_long_sequence_scores_alike_at_any_scale(name):
    chain, data = shared(name), Sequences.of(RNG(0).integers(-1, 3, (1, 20_000)), 3)
    logs = [sequences.log_prob(chain.with_params(chain.params * s), data)[0] for s in (1, 10, 0.1)]
    assert -1e5 < logs[0] < -1e4
    np.testing.assert_allclose(logs, logs[0], rtol=1e-9)


@pytest.mark.parametrize("name", ["mps_pos", "bm_real"])
def test_a_chain_that_alternates(name):
    """Only 01, 0101, ... are possible, so environments have a period, and nothing decays."""
    chain = of_matrices(name, [1, 0], [[[0, 2], [0, 0]], [[0, 0], [1, 0]]], [1, 0])
    logs = sequences.log_prob(chain, ragged([[0, 1] * 5000, [0, 1, 0], [1, 0], [-1, 1]], 2))
    np.testing.assert_allclose(logs, [0, -np.inf, -np.inf, 0], atol=1e-9)
    for prefix, length in ([], 3), ([1], 1):
        with pytest.raises(Impossible):
            sequences.sample(chain, 1, length, np.array(prefix, np.int16), RNG(0))
    assert decay.slowest_mode(chain) == np.inf


def markov(stay, name="hmm"):
    moves = np.array([[stay, 1 - stay], [1 - stay, stay]]) ** (0.5 if FAMILIES[name].squared else 1)
    return [moves * [1, 0], moves * [0, 1]]


@pytest.mark.parametrize("name", ["hmm", "bm_real"])
@pytest.mark.parametrize("stay", [0.02, 0.6, 0.9, 0.9999])
def test_the_correlation_length_of_a_markov_chain(name, stay):
    chain = of_matrices(name, [1, 1], markov(stay, name), [1, 1])
    found, truth = decay.Decay.of(chain, np.arange(2), 10**6, 1e9), -1 / np.log(abs(2 * stay - 1))
    assert found.length == pytest.approx(truth, rel=1e-3) == decay.slowest_mode(chain)
    np.testing.assert_allclose(found.strengths[:3], abs(2 * stay - 1) ** np.arange(1, 4), rtol=1e-6)


def test_a_slow_mode_counts_only_if_the_symbols_couple_to_it():
    slow = sum(markov(0.99))
    chain = of_matrices("hmm", [1] * 4, [np.kron(slow, step) for step in markov(0.8)], [1] * 4)
    assert decay.slowest_mode(chain) == pytest.approx(-1 / np.log(0.98))
    assert decay.Decay.of(chain, np.arange(2), 10**6, 1e9).length == pytest.approx(-1 / np.log(0.6))


@pytest.mark.parametrize(("stay", "length"), [(0.5, 0), (0, np.inf), (1, np.inf)])
def test_no_dependence_and_one_that_never_fades(stay, length):
    chain = of_matrices("hmm", [1, 1], markov(stay), [1, 1])
    assert decay.Decay.of(chain, np.arange(2), 500, 1e6).length == length
