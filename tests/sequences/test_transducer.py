"""The matrix product operator: its answers against enumeration, and what it learns."""

import itertools

import numpy as np
import pandas as pd
import pytest

import tnexp
from tnexp import SequenceTransducer
from tnexp.errors import InputError
from tnexp.experiments.seq2seq.work import Task
from tnexp.fitting.transducing import conditional
from tnexp.fitting.windows import Pairs, Window
from tnexp.models.operator import Operator

RNG = np.random.default_rng
OPERATOR = Operator(
    [RNG(k).random((a, 3, 2, b)) for k, (a, b) in enumerate([(1, 2), (2, 2), (2, 1)])]
)
OUTPUTS = np.array(list(itertools.product(range(3), repeat=4)))
X, NEW = (RNG(seed).integers(2, size=(1000, 14)) for seed in (0, 1))


def enumerated(inputs):
    cores = [OPERATOR.cores[k][:, :, x] for k, x in zip([0, 1, 1, 2], inputs, strict=True)]
    values = np.einsum("aib,bjc,ckd,dle->ijkl", *cores)
    return values / values.sum()


def test_answers_match_enumeration():
    inputs = np.tile([1, 0, 0, 1], (len(OUTPUTS), 1))
    wanted = enumerated(inputs[0])
    np.testing.assert_allclose(np.exp(OPERATOR.log_prob(inputs, OUTPUTS)), wanted.ravel())
    best = [np.moveaxis(wanted, k, 0).reshape(3, -1).sum(axis=1).argmax() for k in range(4)]
    assert OPERATOR.predict(inputs[:1]).tolist() == [best]
    drawn = OPERATOR.sample(np.tile(inputs[0], (100_000, 1)), RNG(0))
    counts, means = np.bincount(drawn @ [27, 9, 3, 1], minlength=81), 1e5 * wanted.ravel()
    assert (np.abs(counts - means) < 4.5 * np.sqrt(means + 1)).all()


def test_the_gradient_matches_finite_differences():
    data = Pairs(X[:9, :4], RNG(0).integers(-1, 3, (9, 4)), (2, 3))
    objective, network = conditional(data), OPERATOR.network(4)
    loss, gradient = objective(network, normalised=True)
    assert loss == pytest.approx(-OPERATOR.log_prob(*data[:2]).sum() / (data.outputs >= 0).sum())
    steps = 1e-6 * np.eye(len(gradient))[:48]
    ups, downs = (
        [objective(network.with_params(network.params + s * h), True)[0] for h in steps]
        for s in (1, -1)
    )
    np.testing.assert_allclose(gradient[:48], np.subtract(ups, downs) / 2e-6, atol=1e-7)


@pytest.mark.parametrize("window", list(Window.within(4, 5)))
@pytest.mark.parametrize("length", [5, 12])
def test_an_operator_holds_each_window_exactly(window, length):
    data = Pairs(X[:60, :length], RNG(0).integers(3, size=(60, length)), (2, 3))
    found = -window.operator(data).log_prob(*data[:2]).mean() / length
    assert found == pytest.approx(window.nll(window.tables(data), data))


def rule30(x, mode):
    wide = np.pad(x, [(0, 0), (1, 1)], "wrap" if mode == "wrap" else "constant")
    y = wide[:, :-2] ^ (x | wide[:, 2:])
    y[:, [0, -1]] = x[:, [0, -1]] if mode == "fixed" else y[:, [0, -1]]
    return y


@pytest.mark.parametrize(
    ("task", "rank"),
    [
        (lambda x: rule30(x, "zeros"), 4),
        (lambda x: rule30(x, "fixed"), 4),
        (lambda x: rule30(x, "wrap"), 16),
        (Task.named("rule153").outputs, 2),
        (Task.named("rule153-range4").outputs, 16),
        (Task.named("parity").outputs, 2),
        (lambda x: x ^ (np.arange(14) % 5 == 3), 1),
    ],
)
def test_a_rule_is_learnt_exactly_at_the_rank_that_it_needs(task, rank):
    model = SequenceTransducer().fit(X, task(X))
    assert model.rank_ == rank
    np.testing.assert_array_equal(model.predict(NEW), task(NEW))


def test_the_tasks_are_the_automata_that_they_name():
    np.testing.assert_array_equal(Task.named("rule30").outputs(X), rule30(X, "zeros"))
    assert Task.named("rule153-range2").outputs(np.array([[1, 0, 1, 1]])).tolist() == [[1, 0, 0, 0]]


def test_noise_is_learnt_and_sampled():
    flips = RNG(2).random((2, *X.shape)) < 0.05
    model = SequenceTransducer().fit(X, rule30(X, "zeros") ^ flips[0])
    truth = np.log(np.where(flips[1], 0.05, 0.95)).sum(axis=1).mean()
    assert model.score(NEW, rule30(NEW, "zeros") ^ flips[1]) == pytest.approx(truth, rel=0.01)
    assert np.mean(model.sample(NEW, 0) != rule30(NEW, "zeros")) == pytest.approx(0.05, abs=0.01)


def test_labels_gaps_other_lengths_and_files():
    words = pd.DataFrame(np.array(["lo", "hi"])[X])
    outputs = pd.DataFrame(np.where(np.pad(X, [(0, 0), (1, 0)])[:, :-1] == X, "same", "new"))
    SequenceTransducer(3).fit(words, outputs.mask(RNG(0).random(X.shape) < 0.2)).save("m.npz")
    model = tnexp.load("m.npz")
    assert model.predict(words).equals(outputs)
    assert model.predict([["lo", "hi"] * 20]).tolist() == [["same"] + ["new"] * 39]
    assert SequenceTransducer().fit(["ab", "ba"], ["AB", "BA"]).predict(["bb"]) == ["BB"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(X, X[:, 1:]), "X has 1,000 × 14 symbols, but Y has 1,000 × 13"),
        (lambda m: m.fit(["ab", "a"], ["ab", "ab"]), "sequence 1: an input cannot have a gap"),
        (lambda m: m.fit(X, X).predict(X + 1), "X, sequence 0, .* never seen '2', only '0', '1'$"),
        (lambda m: m.fit(X, X).predict(X[:, :2]), "takes 3 or more"),
        (lambda m: m.set_params(rank=0).fit(X, X), "rank must be"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(SequenceTransducer())
