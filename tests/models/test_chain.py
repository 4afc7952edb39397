import io
import json

import numpy as np
import pytest

from tnexp.data.codebook import Codebook
from tnexp.errors import InputError
from tnexp.models import gauge
from tnexp.models.chain import Chain
from tnexp.models.families import FAMILIES
from tnexp.models.labelled import LabelledChain

from support import NAMES, joint, make_chain

SIZES = (2, 3, 2, 4)


def test_bonds_are_trimmed_near_the_ends():
    assert FAMILIES["bm_real"].bonds([2] * 6, 5) == [1, 2, 4, 5, 4, 2, 1]
    assert FAMILIES["lps_real"].bonds([2] * 4, 9, 2) == [1, 4, 9, 4, 1]
    assert FAMILIES["hmm"].bonds([2] * 6, 5) == [1, 2, 4, 5, 5, 4, 1]
    assert FAMILIES["hmm"].bonds([3], 5) == [1, 1]


@pytest.mark.parametrize("name", ["bm_real", "bm_complex", "lps_real", "lps_complex"])
def test_schmidt_form_keeps_the_distribution_and_diagonalises_the_norm(name):
    chain = make_chain(name, SIZES, 5)
    cores, spectra = gauge.schmidt_form(chain.cores)
    np.testing.assert_allclose(joint(Chain(chain.family, cores)), joint(chain), atol=1e-13)
    left = np.ones((1, 1))
    for core, spectrum in zip(cores, spectra, strict=True):
        rows = core.reshape(len(core), -1)
        np.testing.assert_allclose(rows @ rows.conj().T, np.eye(len(core)), atol=1e-12)
        np.testing.assert_allclose(left, np.diag(spectrum), atol=1e-12)
        left = np.einsum("ab,axmc,bxmd->cd", left, core.conj(), core)


@pytest.mark.parametrize(
    ("small", "large"), [(s, name) for name in NAMES for s in (name, *FAMILIES[name].contains)]
)
def test_embedding_keeps_the_distribution(small, large):
    chain, family = make_chain(small, SIZES, 2), FAMILIES[large]
    larger = chain.embedded(family, [1, 4, 4, 4, 1], 3 if family.purified else 1)
    assert larger.rank == 4
    np.testing.assert_allclose(joint(larger), joint(chain), atol=1e-14)


def saved(name="bm_real"):
    return LabelledChain(make_chain(name, SIZES, 3), Codebook.numbered(SIZES)).to_bytes()


@pytest.mark.parametrize("name", NAMES)
def test_the_model_file_is_plain_npz_and_loads_again(name):
    arrays = np.load(io.BytesIO(saved(name)), allow_pickle=False)
    meta = json.loads(str(arrays["meta"]))
    assert (meta["format"], meta["model"], meta["columns"]) == (1, name, ["0", "1", "2", "3"])
    assert meta["categories"][1] == ["0", "1", "2"]
    assert arrays["core_1"].shape == (3, 3, 2 if "lps" in name else 1, 3)
    loaded = LabelledChain.load(saved(name)).chain
    np.testing.assert_array_equal(joint(loaded), joint(make_chain(name, SIZES, 3)))


def test_a_file_with_only_the_required_keys_loads(tmp_path):
    meta = {"format": 1, "model": "bm_real", "columns": ["a"], "categories": [["x", "y"]]}
    np.savez("m.npz", meta=json.dumps(meta), core_0=np.array([1, -2]).reshape(1, 2, 1, 1))
    chain = LabelledChain.load(tmp_path / "m.npz").chain
    np.testing.assert_allclose(np.exp(chain.log_prob(np.array([[0], [1]]))), [0.2, 0.8])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"meta": json.dumps({"format": 2})}, "format is 2.*upgrade"),
        ({"meta": "{"}, "damaged"),
        ({"core_1": np.ones((2, 3, 1, 3))}, "core_1 has the wrong shape"),
        ({"core_3": np.ones((3, 4, 1, 2))}, "core_3 has the wrong shape"),
        ({"core_1": np.full((3, 3, 1, 3), np.nan)}, "core_1 has entries"),
        ({"core_1": np.ones((3, 3, 1, 3), complex)}, "damaged"),
    ],
)
def test_a_faulty_model_file_is_refused(tmp_path, change, message):
    np.savez("m.npz", **dict(np.load(io.BytesIO(saved()))) | change)
    with pytest.raises(InputError, match=message):
        LabelledChain.load(tmp_path / "m.npz")


@pytest.mark.parametrize("length", [0, 10, 500, -10])
def test_a_truncated_model_file_is_refused(length):
    with pytest.raises(InputError, match="cut short"):
        LabelledChain.load(saved()[:length])
