"""Fitting a Born machine to images, and what its figure shows."""

from collections.abc import Sequence

import numpy as np

from tnexp.api import model_file
from tnexp.api.labelled import LabelledMixture
from tnexp.data.codebook import Codebook
from tnexp.data.rows import MISSING, Rows
from tnexp.fitting.settings import Sweeping
from tnexp.fitting.spec import Spec
from tnexp.fitting.swept import fit_by_sweeps
from tnexp.models.mixture import Mixture
from tnexp.models.sampling import sample
from tnexp.optimise.objectives import NLL
from tnexp.runner.cells import Outcome

SHOWN, HIDDEN = 10, 4


def _spelt(images: np.ndarray) -> str:
    """Binary images as text, so that a figure needs only the result file."""
    return " ".join("".join(map(str, image)) for image in images)


def image_rows(images: np.ndarray) -> Rows:
    pixels = images.reshape(len(images), -1)
    return Rows(pixels, np.ones(len(pixels)), (2,) * pixels.shape[1])


def fit_born(
    images: Sequence[np.ndarray], spec: Spec, how: Sweeping,
    _parents: Sequence[bytes], rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    """Also draws samples, and completes the first test images from their lower halves.

    A half that the model rules out stays as it is, with its hidden pixels spelt `HIDDEN`.
    """
    train, test = map(image_rows, images)
    fit = fit_by_sweeps(spec, NLL(train.distinct()), how, rng)
    model = LabelledMixture(Mixture.of(fit.network), Codebook.numbered(train.sizes))
    saved = model_file.dump(model)
    fitted, halves = model_file.load(saved, LabelledMixture).density, test.codes[:SHOWN].copy()
    halves[:, : len(train.sizes) // 2] = MISSING
    samples, completed = sample(fitted, 2 * SHOWN, rng), halves.copy()
    for k in np.flatnonzero(fitted.log_prob(halves) > -np.inf):
        masks = [(cell == MISSING) | (np.arange(2) == cell) for cell in halves[k]]
        completed[k] = sample(fitted.given(masks)[0], 1, rng)[0]
    row = {
        "nll": train.nll(fitted.log_prob(train.codes)),
        "test_nll": test.nll(fitted.log_prob(test.codes)),
        "floor": train.least_nll,
        "n_params": fitted.n_params,
        "status": fit.status,
        "bonds": fit.network.bonds,
        "samples": _spelt(samples),
        "originals": _spelt(test.codes[:SHOWN]),
        "completions": _spelt(np.where(completed == MISSING, HIDDEN, completed)),
    }
    return Outcome(row, saved)
