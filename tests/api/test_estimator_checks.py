from sklearn.utils.estimator_checks import parametrize_with_checks

from tnexp import DensityModel

RELATIVE = {
    "check_sample_weight_equivalence_on_dense_data": "weights are relative; `counts` repeats rows"
}


# The checks call `predict` with no column, so they need a target.
@parametrize_with_checks(
    [DensityModel("hmm", 2, effort=0.01, target=0)], expected_failed_checks=lambda _: RELATIVE
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
