import numpy as np
import pytest

from tnexp.fitting.spec import Spec
from tnexp.models import gauge
from tnexp.models.families import FAMILIES
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import Topology

from support import NAMES, joint, make_network

SIZES = (2, 3, 2, 4)


def test_bonds_are_trimmed_near_the_ends():
    assert FAMILIES["bm_real"].bonds([2] * 6, 5) == [1, 2, 4, 5, 4, 2, 1]
    assert FAMILIES["lps_real"].bonds([2] * 4, 9, 2) == [1, 4, 9, 4, 1]
    assert FAMILIES["hmm"].bonds([2] * 6, 5) == [1, 2, 4, 5, 5, 4, 1]
    assert FAMILIES["hmm"].bonds([3], 5) == [1, 1]


@pytest.mark.parametrize("name", ["bm_real", "bm_complex", "lps_real", "lps_complex"])
def test_schmidt_form_keeps_the_distribution_and_diagonalises_the_norm(name):
    chain = make_network(name, SIZES, 5)
    cores, spectra = gauge.schmidt_form(chain.cores)
    np.testing.assert_allclose(
        joint(TensorNetwork.of(chain.family, cores)), joint(chain), atol=1e-13
    )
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
    chain = make_network(small, SIZES, 2)
    larger = chain.embedded(Spec.of(large, 4, 3).blank(SIZES, trimmed=False))
    assert larger.rank == 4
    np.testing.assert_allclose(joint(larger), joint(chain), atol=1e-14)


def test_sites_follow_a_chain_and_put_the_largest_branch_last():
    assert Topology.path([2, 0, 1]).parents == (2, 0, -1)
    assert Topology.path([2, 0, 1]).columns == (2, 0, 1)
    tree = Topology((-1, 0, 1, 0))
    assert (tree.columns, tree.above, tree.leaves) == ((0, 3, 1, 2), (-1, 0, 0, 2), {1, 3})
