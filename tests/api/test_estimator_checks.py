import inspect

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import tnexp
from tnexp import DensityModel

RELATIVE = {
    f"check_sample_weight_equivalence_on_{kind}_data": "weights are relative; `counts` repeats rows"
    for kind in ("dense", "sparse")
}


# The checks call `predict` with no column, so they need a target.
@parametrize_with_checks(
    [DensityModel("hmm", 2, effort=0.01, target=0)], expected_failed_checks=lambda _: RELATIVE
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", tnexp.__all__)
def test_a_public_signature_can_be_read(name):
    """Annotations are evaluated only now, so one that names a module not imported would fail."""
    public = getattr(tnexp, name)
    methods = [each for _, each in inspect.getmembers(public, inspect.isfunction)]
    for each in [public, *methods]:
        if each.__module__.startswith("tnexp"):
            assert str(inspect.signature(each)).startswith("(")
