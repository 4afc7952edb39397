"""Every experiment's check passes its committed result, and fails it with nonsense put in."""

from pathlib import Path

import numpy as np
import pytest

from tnexp.experiments import stages
from tnexp.experiments.kinds import KINDS
from tnexp.runner.results import read_result, write_result

RESULTS = {
    path.stem: read_result(path)
    for path in sorted((Path(__file__).parents[2] / "results").glob("*.parquet"))
    if "-" not in path.stem and not path.stem.startswith("compare_")
}
MEASURES = ["nll", "valid_nll", "test_nll", "kl", "train_error", "test_error"]
# A Born machine is not smoothed, so it may rule test images out; a classifier may memorise.
SENSIBLE = {
    *(("born_images", "test_nll", value) for value in (np.inf, 1000)),
    ("image_classifier", "train_error", 0),
    ("classifiers", "train_error", 0),
    ("seq2seq", "test_error", 0),
}


# This result fails its check. Half of ad's test rows repeat a training row.
FAILING = {"debd": ["ad: 12.548, which is -14.99% from the best published value"]}


def all_faults(name, **changes):
    result, path = RESULTS[name], Path(f"{name}.parquet")
    write_result(result._replace(frame=result.frame.assign(**changes)), path, force=True)
    return stages.check(path).faults


def faults(name, **changes):
    return "\n".join(
        line for line in all_faults(name, **changes) if line not in FAILING.get(name, [])
    )


def test_every_kind_has_a_committed_result():
    assert {result.meta["settings"]["kind"] for result in RESULTS.values()} == set(KINDS)


@pytest.mark.parametrize("name", RESULTS)
def test_the_committed_result_has_only_its_known_faults(name):
    assert all_faults(name) == FAILING.get(name, [])


@pytest.mark.parametrize(
    ("name", "measure", "value"),
    [
        (name, measure, value)
        for name, (frame, meta) in RESULTS.items()
        for measure in MEASURES
        for value in (np.nan, np.inf, -1, 0, 1000)
        if measure in frame and (meta["settings"]["kind"], measure, value) not in SENSIBLE
    ],
)
def test_nonsense_fails(name, measure, value):
    assert faults(name, **{measure: value})


@pytest.mark.parametrize(
    ("name", "measure", "by", "message"),
    [
        ("debd", "test_nll", 1, "nltcs"),
        ("debd", "test_nll", -0.7, "nltcs"),
        ("mnist_born", "nll", 9, "Han et al."),
        ("mnist_born", "nll", -20, "Han et al."),
        ("bars_stripes", "nll", 0.01, "optimum"),
        ("mnist_classifier", "test_error", 0.02, "at most 2%"),
        ("mnist_classifier", "test_error", 0.9, "range of any working fit"),
        ("fashion_classifier", "test_error", 0.03, "at most 12%"),
        ("fig4_deep", "nll", 0.01, "above the paper's"),
        ("fig4_sgd", "nll", 0.1, "from the paper in the mean"),
        ("fig4_sgd", "nll", -0.1, "from the paper in the mean"),
        ("generalization", "test_nll", 1.5, "independent columns"),
        ("generalization", "nll", 2, "training NLL"),
        ("baselines_pomegranate", "nll", 0.1, "two engines"),
        ("tomita", "grammatical", -0.002, "grammar 3, length 16"),
        ("tomita", "grammatical", np.nan, "grammar 7, length 100"),
        ("correlation_length", "correlation_length", 0.9, "from the truth"),
        ("correlation_length", "correlation_length", np.nan, "is no length"),
        ("seq2seq", "test_error", 1e-5, "rule30: 0.001% of the cells"),
        ("seq2seq", "test_nll", 0.003, "from the noise's entropy"),
        ("tree_features", "test_error", 0.02, "mnist/top-mps"),
        ("tt_layer", "test_error", 0.01, "at most 1.8%"),
        ("circuit_classifier", "test_error", 0.05, "mnist/gradient"),
        ("circuit_born", "nll", 0.02, "from its optimum"),
        ("separations", "kl", 1e-9, "the construction has KL"),
    ],
)
def test_a_plausible_but_wrong_result_fails(name, measure, by, message):
    assert message in faults(name, **{measure: lambda frame: frame[measure] + by})


@pytest.mark.parametrize(("witness", "kl"), [("distance", 1e-16), ("prime_sum", 0)])
def test_an_exact_fit_below_a_proven_bound_fails(witness, kl):
    def exact(frame):
        return frame["kl"].mask(frame["witness"] == witness, kl)

    assert "it is proven that an exact fit needs rank" in faults("separations", kl=exact)
