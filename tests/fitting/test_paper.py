import numpy as np
import pytest

from tnexp.fitting.paper import Descent, fit_as_in_paper, normal_start, sgd
from tnexp.fitting.settings import PaperTraining
from tnexp.fitting.spec import Spec
from tnexp.optimise.objectives import NLL

from support import TABLE_NAMES, entropy, joint, make_rows, markov_codes


@pytest.mark.parametrize("name", ["mps_pos", "bm_real", "lps_complex"])
def test_a_step_is_the_papers(name):
    """Squared parameters for the non-negative MPS, and Wirtinger derivatives for complex cores."""
    rng, target = np.random.default_rng(0), NLL(make_rows([[1, 0, 1]], (2, 2, 2)))
    start = normal_start(Spec.of(name, 2, 2).blank((2, 2, 2)), rng)

    def chain_at(free):
        return start.with_params(free**2 if name == "mps_pos" else free)

    def loss(free):
        return -np.log(joint(chain_at(free))[1, 0, 1])

    nudges = 1e-6 * np.eye(len(start.params))
    slope = np.array([loss(start.params + h) - loss(start.params - h) for h in nudges]) / 2e-6
    expected = chain_at(start.params - 0.1 * slope / (2 if "complex" in name else 1))
    sgd([run := Descent(start, 0.1)], target, 20, 1, rng)
    np.testing.assert_allclose(run.best.network.params, expected.params, atol=1e-6)
    assert run.best.loss == pytest.approx(-np.log(joint(expected)[1, 0, 1]), abs=1e-5)


def test_the_worse_half_is_dropped_each_time_the_length_doubles(monkeypatch):
    stages = []

    def watched(runs, target, batch, steps, rng):
        kept = sorted(run.best.loss for run in runs)
        assert not stages or kept == stages[-1][2][: len(runs)]
        sgd(runs, target, batch, steps, rng)
        stages.append((len(runs), steps, sorted(run.best.loss for run in runs)))

    monkeypatch.setattr("tnexp.fitting.paper.sgd", watched)
    protocol = PaperTraining(steps=50, starts=3, learning_rates=(0.01, 0.1, 1), pilot=10)
    target = NLL(make_rows(markov_codes(50, 3)))
    fit = fit_as_in_paper(Spec("bm_real", 2), target, protocol, np.random.default_rng(0))
    assert [stage[:2] for stage in stages] == [(9, 10), (5, 10), (3, 20), (2, 10)]
    assert fit.loss == stages[-1][2][0]


@pytest.mark.parametrize("pilot", [0, 100])
@pytest.mark.parametrize("name", TABLE_NAMES)
def test_the_grid_finds_a_rate_that_learns(name, pilot):
    codes = markov_codes(200, 3, labels=2)
    protocol = PaperTraining(
        steps=400, starts=2, learning_rates=(1e-5, 0.1, 1e5), pilot=pilot, hmm_starts=2
    )
    fit = fit_as_in_paper(
        Spec.of(name, 2, 2), NLL(make_rows(codes)), protocol, np.random.default_rng(0)
    )
    assert fit.loss < entropy(codes) + 0.1
    assert name == "hmm" or fit.status.endswith("learning rate 0.1")
