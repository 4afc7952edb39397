import io
import json

import numpy as np
import pytest

from tnexp.api import model_file
from tnexp.errors import InputError
from tnexp.models.mixture import Mixture

from support import NAMES, joint, make_network, opened, refusal, save, topologies

SIZES = (2, 3, 2, 4)
MIXED = Mixture(
    [
        make_network(name, SIZES, 3, topology=topology)
        for name, topology in zip(
            ["hmm", "lps_complex", "bm_real"], topologies(4)[1:], strict=False
        )
    ],
    [0.5, 0.3, 0.2],
)


def contents(model):
    arrays = dict(np.load(io.BytesIO(save(model)), allow_pickle=False))
    return json.loads(str(arrays.pop("meta"))), arrays


def write(meta, **arrays):
    np.savez("m.npz", meta=json.dumps(meta), **arrays)


@pytest.mark.parametrize("name", NAMES)
def test_one_chain_is_format_1_in_the_order_of_its_sites(name):
    chain = make_network(name, SIZES, 3, topology=topologies(4)[1])
    meta, arrays = contents(chain)
    assert (meta["format"], meta["model"], meta["columns"]) == (1, name, ["1", "3", "0", "2"])
    assert meta["categories"][0] == ["0", "1", "2"]
    assert arrays["core_1"].shape == (3, 4, 2 if "lps" in name else 1, 3)
    np.testing.assert_array_equal(joint(opened()), joint(chain))


def test_a_mixture_is_format_2_in_the_order_of_the_table():
    meta, arrays = contents(MIXED)
    assert (meta["format"], meta["model"], meta["columns"]) == (2, "hmm", ["0", "1", "2", "3"])
    assert meta["members"][0] == {"weight": 0.5, "parents": [3, -1, 0, 1]}
    assert meta["members"][1] == {"weight": 0.3, "parents": [-1] * 4, "model": "lps_complex"}
    assert arrays["member_0_shapes"].tolist() == [
        [3, 2, 1, 3],
        [1, 3, 1, 3],
        [3, 2, 1, 1],
        [3, 4, 1, 3],
    ]
    np.testing.assert_array_equal(
        arrays["member_0_entries"][:18], MIXED.members[0].cores[2].ravel()
    )
    np.testing.assert_array_equal(joint(opened()), joint(MIXED))
    assert "--topology chain" in refusal("export", "m.npz", "--to", "hmm", "-o", "h.npz")


def test_a_file_with_only_the_required_keys_loads():
    meta = {"format": 1, "model": "bm_real", "columns": ["a"], "categories": [["x", "y"]]}
    write(meta, core_0=np.array([1, -2]).reshape(1, 2, 1, 1))
    np.testing.assert_allclose(np.exp(opened().log_prob(np.array([[0], [1]]))), [0.2, 0.8])


def test_factored_cores_and_open_ends_are_read_as_the_format_says():
    rng = np.random.default_rng(0)
    tables = [rng.random(shape) for shape in [(3, 2), (2, 2), (2, 3), (4, 3)]]
    meta = {"format": 2, "model": "hmm", "columns": ["b", "a"], "table_order": ["a", "b"]}
    write(
        meta
        | {
            "categories": [["x", "y"], list("pqrs")],
            "members": [{"weight": 1, "parents": [1, -1]}],
        },
        member_0_shapes=[[3, 0, 1, 2], [2, 0, 1, 3]],
        member_0_entries=np.concatenate(tables, axis=None),
    )
    expected = np.einsum("st,yt,rs,xs->xy", *tables)
    np.testing.assert_allclose(joint(opened()), expected / expected.sum())


def test_the_blocks_of_a_format_1_average_keep_their_own_weights():
    meta, arrays = contents(
        Mixture([make_network("hmm", SIZES, 2, k) for k in (0, 1)], [0.9, 0.1]).as_chain()
    )
    expected = joint(opened())
    write(meta | {"members": 2}, **arrays)
    assert opened().weights == pytest.approx([0.9, 0.1])
    np.testing.assert_allclose(joint(opened()), expected)


@pytest.mark.parametrize(
    ("keys", "change", "message"),
    [
        ({"format": 3}, {}, "format is 3.*upgrade"),
        ({"model": "hmm_tables"}, {}, "it holds a hmm_tables"),
        ({"members": 3}, {}, "not those of an average"),
        ({"members": 0}, {}, "not those of an average"),
        ({"table_order": ["0"]}, {}, "inconsistent"),
        ({}, {"core_1": np.ones((2, 3, 1, 3))}, "core_1 has the wrong shape"),
        ({}, {"core_3": np.ones((3, 4, 1, 2))}, "outer bonds"),
        ({}, {"core_1": np.full((3, 3, 1, 3), np.nan)}, "core_1 has entries"),
        ({}, {"core_1": np.ones((3, 3, 1, 3), complex)}, "damaged"),
    ],
)
def test_a_faulty_chain_is_refused(keys, change, message):
    meta, arrays = contents(make_network("mps_pos", SIZES, 3))
    write(meta | keys, **arrays | change)
    with pytest.raises(InputError, match=message):
        opened()


@pytest.mark.parametrize(
    ("keys", "change", "message"),
    [
        ({"weight": 0.6}, {}, "add up to 1"),
        ({"parents": [3, 2, 0, 1]}, {}, "do not form a tree"),
        ({"parents": [3, -1, 9, 1]}, {}, "do not form a tree"),
        ({"parents": [-1, -1, 0, 1]}, {}, "wrong shape"),
        ({"parents": [-1]}, {}, "damaged"),
        ({}, {"member_0_entries": np.ones(68)}, "damaged"),
        ({}, {"member_0_entries": np.ones(70)}, "more entries"),
        ({}, {"member_0_entries": -np.ones(69)}, "hmm cannot have"),
    ],
)
def test_a_faulty_mixture_is_refused(keys, change, message):
    meta, arrays = contents(MIXED)
    meta["members"][0] |= keys
    write(meta, **arrays | change)
    with pytest.raises(InputError, match=message):
        opened()


@pytest.mark.parametrize("length", [0, 10, 500, -10])
def test_a_truncated_model_file_is_refused(length):
    with pytest.raises(InputError, match="cut short"):
        model_file.load(save(MIXED)[:length])
