import numpy as np
import pytest

from tnexp.data.rows import Rows
from tnexp.structure import trees
from tnexp.structure.dependence import chow_liu, grouped
from tnexp.structure.pairs import Pairs

from support import make_rows, markov_codes, random_codes, random_tree


def links(parents):
    return {frozenset((k, parent)) for k, parent in enumerate(parents) if parent >= 0}


def copying(parents, order, count=2000):
    """Each column mostly repeats its parent."""
    codes, rng = random_codes([3] * len(parents), count), np.random.default_rng(1)
    for k in order:
        if parents[k] >= 0:
            codes[:, k] = np.where(rng.random(count) < 0.7, codes[:, parents[k]], codes[:, k])
    return make_rows(codes)


@pytest.mark.parametrize("block", [2**22, 500])
def test_it_finds_the_tree_that_made_the_rows_in_blocks_of_any_size(block, monkeypatch):
    monkeypatch.setattr(trees, "_BLOCK", block)
    truth = random_tree(80, 3)
    found = trees.dependence_tree(copying(truth.parents, truth.columns))
    assert links(truth.parents) <= links(found.parents)
    assert found.parents.count(-1) == 1


def test_the_root_is_the_centre():
    assert trees.dependence_tree(make_rows(markov_codes(2000, 7))).parents == (1, 2, 3, -1, 3, 4, 5)


def test_many_labels_attract_only_the_plain_tree():
    codes = np.column_stack([markov_codes(200, 4, 2, stay=0.4), random_codes([60], 200, 5)])
    rows = make_rows(codes)
    plain = links(trees.dependence_tree(rows, plain=True).parents)
    assert plain == links([family[0] if family else -1 for family in chow_liu(rows)])
    assert sum(4 in link for link in plain) > 1
    assert sum(4 in link for link in links(trees.dependence_tree(rows).parents)) == 1


def test_labels_join_their_neighbours_or_the_other_rare_ones():
    counts = np.array([1, 1, 8, 1, 4, 1])
    assert grouped(counts, 3, ordered=True).tolist() == [0, 0, 1, 1, 2, 2]
    assert grouped(counts, 3, ordered=False).tolist() == [2, 2, 0, 2, 1, 2]


def test_only_a_real_dependence_is_clear_even_with_many_labels_or_unequal_weights():
    codes = random_codes([50] * 6 + [2] * 6, 1000, gaps=0.1)
    codes[:, 7] = np.where(np.arange(1000) % 2, codes[:, 6], codes[:, 7])
    weights = np.random.default_rng(0).exponential(size=1000) ** 2
    weights /= weights.mean()
    for rows in make_rows(codes), Rows(codes, weights, make_rows(codes).sizes, weights):
        assert np.argwhere(Pairs.of(rows).clear).tolist() == [[6, 7]]
