"""Fitting and using `SequenceModel`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import tnexp
from tnexp import SequenceModel
from tnexp.contraction.threads import one_core
from tnexp.data.ragged import Sequences
from tnexp.errors import InputError
from tnexp.experiments.tomita.work import GRAMMARS

from support import TABLE_NAMES, markov_codes

RNG = np.random.default_rng
WALKS = [
    "".join("abc"[k] for k in row[: 5 + n % 20]) for n, row in enumerate(markov_codes(400, 25))
]


@pytest.fixture(scope="module")
def model():
    return SequenceModel("hmm", 3, missing="?").fit(WALKS)


def noisy(stay, shape, seed=0):
    changes, errors = RNG(seed).random((2, *shape))
    return ((changes > stay).cumsum(axis=1) + (errors < 0.1) + np.arange(shape[0])[:, None]) % 2


@pytest.mark.parametrize("name", TABLE_NAMES)
def test_every_family_learns_a_markov_chain_and_is_stored(name):
    model = SequenceModel(name, 3, effort=0.3).fit(WALKS)
    test = markov_codes(200, 40, seed=1)
    truth = np.log(np.where(np.diff(test) == 0, 0.8 + 0.2 / 3, 0.2 / 3)).sum(axis=1) - np.log(3)
    strings = ["".join("abc"[k] for k in row) for row in test]
    assert model.score(strings) == pytest.approx(truth.mean(), rel=0.03)
    model.save("m.npz")
    again = tnexp.load("m.npz")
    np.testing.assert_array_equal(again.score_samples(strings), model.score_samples(strings))
    assert again.sample(3, 9, "ab", 0) == model.sample(3, 9, "ab", 0)
    assert (again.model_, again.rank_, again.alphabet_) == (name, 3, ["a", "b", "c"])


@pytest.mark.parametrize(
    ("name", "rank"), [("hmm", 2), ("hmm", 6), ("bm_real", 2), ("bm_complex", 5)]
)
@pytest.mark.parametrize("shape", [(1, 100_000), (1000, 60)])
def test_the_correlation_length_of_a_noisy_chain(name, rank, shape):
    model = SequenceModel(name, rank).fit(noisy(0.9, shape))
    assert model.correlation_length_ == pytest.approx(-1 / np.log(0.8), rel=0.1)


def test_independent_symbols_need_one_state_and_have_no_length():
    model = SequenceModel(effort=0.3).fit(RNG(0).integers(3, size=(100, 50)))
    assert (model.rank_, model.correlation_length_) == (1, 0)


def test_the_default_learns_parity_and_writes_longer_strings():
    strings = ["".join(RNG(k).choice(["0", "1"], 1 + k % 12)) for k in range(6000)]
    model = SequenceModel().fit(list(filter(GRAMMARS[6], strings)))
    assert np.mean(list(map(GRAMMARS[6], model.sample(500, 24, random_state=0)))) > 0.97


def test_a_fit_does_not_depend_on_the_cores():
    model = SequenceModel(effort=0.2).fit(WALKS)
    with one_core():
        again = clone(model).fit(WALKS)
    np.testing.assert_array_equal(again.cores_[1], model.cores_[1])


@pytest.mark.parametrize("name", [None, *TABLE_NAMES])
@pytest.mark.parametrize("rank", [None, 1, 4])
@pytest.mark.parametrize(
    "strings", [["a"], ["aaaa"] * 3, ["ab", "", "b"], ["ab" * 20], ["a?", "??", "?b"] * 4]
)
def test_tiny_inputs_work(name, rank, strings):
    model = SequenceModel(name, rank, missing="?", effort=0.05).fit(strings)
    assert -30 < model.score(strings) <= 1e-9
    assert model.correlation_length_ >= 0
    assert len(model.sample(1, 7)[0]) == 7


def test_answers(model):
    assert model.impute(["aa?aa", "", "cc?"]) == ["aaaaa", "", "ccc"]
    assert model.predict(["abb", "c"]).tolist() == ["b", "c"]
    assert model.predict_proba(["bb"])["b"][0] == pytest.approx(0.87, abs=0.03)
    assert model.score_samples(["", "??"]) == pytest.approx(0, abs=1e-12)
    (path,) = model.states(["aaabbbaaa"])
    assert path[0] == path[-1] != path[4]
    assert all(s.startswith("cab") and len(s) == 50 for s in model.sample(5, 50, "cab"))
    assert model.sample(0, 5) == []


def test_labels_keep_their_types_in_every_form_of_input():
    grid = markov_codes(200, 8) * 5.0
    grid[::2, 6:], grid[0, :4] = np.nan, [10, 10, np.nan, 10]
    frame = pd.DataFrame(grid, index=np.arange(200) + 7)
    lists = [
        [None if np.isnan(x) else int(x) for x in row[: 6 + 2 * (k % 2)]]
        for k, row in enumerate(grid)
    ]
    model = SequenceModel("hmm", 3).fit(frame)
    assert model.alphabet_ == [0, 5, 10]
    assert type(model.sample(1, 2)[0][0]) is int
    for other in grid, lists:
        np.testing.assert_array_equal(model.score_samples(other), model.score_samples(frame))
    pd.testing.assert_frame_equal(model.impute(frame), frame.fillna({2: 10}))
    assert model.impute(lists)[0][:4] == [10] * 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.score_samples(["ab", "abz"]), "sequence 1, position 3: .* never seen 'z'"),
        (lambda m: m.score_samples("abc"), "list of sequences"),
        (lambda m: m.score_samples([1, 2]), "not a string or a list"),
        (lambda m: m.sample(1, 2, "abc"), "with the prefix"),
        (lambda m: m.sample(1, 5, "a?"), "cannot have gaps"),
        (lambda m: m.sample(10**6, 10**7), "GB of memory"),
        (lambda m: m.predict_proba(["abc"], 3), "length must be"),
        (lambda _: SequenceModel().fit(["", ""]), "no symbol"),
        (lambda _: SequenceModel().fit([range(1001)]), "limit is 1,000"),
        (lambda _: SequenceModel("mps_real").fit(WALKS), "can be negative"),
        (lambda _: SequenceModel("hmm", 10**5).fit(WALKS), "GB of memory"),
        (lambda _: SequenceModel("bm_real", 1).fit(WALKS).states(WALKS), "no hidden states"),
    ],
)
def test_bad_input_is_refused(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def test_pieces_are_even_and_keep_the_order_of_time():
    data = Sequences(np.arange(12, dtype=np.int16), np.array([7, 0, 3, 2]), 12).cut(3)
    assert data.lengths.tolist() == [2, 2, 3, 3, 2]
    assert data.take(np.array([2])).padded().codes.tolist() == [[13, 4, 5, 6]]
