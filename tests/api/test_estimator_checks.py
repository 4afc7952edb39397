from sklearn.utils.estimator_checks import parametrize_with_checks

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
