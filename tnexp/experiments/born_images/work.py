"""Fitting a Born machine to images, and what its figure shows."""

from collections.abc import Sequence

import numpy as np

from tnexp.data.codebook import Codebook
from tnexp.data.rows import MISSING, Rows
from tnexp.models.labelled import LabelledChain
from tnexp.models.queries import is_possible
from tnexp.models.sampling import sample
from tnexp.runner.cells import Outcome
from tnexp.training.born_sweeps import Schedule, fit_by_sweeps
from tnexp.training.model import Model
from tnexp.training.target import Target

SHOWN, HIDDEN = 10, 4


def _spelt(images: np.ndarray) -> str:
    """Binary images as text, so that a figure needs only the result file."""
    return " ".join("".join(map(str, image)) for image in images)


def image_rows(images: np.ndarray) -> Rows:
    pixels = images.reshape(len(images), -1)
    return Rows(pixels, np.ones(len(pixels)), (2,) * pixels.shape[1])


def fit_born(
    images: Sequence[np.ndarray], model: Model, schedule: Schedule,
    _parents: Sequence[bytes], rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    """Also draws samples, and completes the first test images from their lower halves.

    A half that the model rules out stays as it is, with its hidden pixels spelt `HIDDEN`.
    """
    train, test = map(image_rows, images)
    fit = fit_by_sweeps(model, Target(train.distinct()), schedule, rng)
    saved = LabelledChain(fit.chain, Codebook.numbered(train.sizes)).to_bytes()
    chain, halves = LabelledChain.load(saved).chain, test.codes[:SHOWN].copy()
    halves[:, : len(train.sizes) // 2] = MISSING
    samples = sample(chain, 2 * SHOWN, np.full(len(train.sizes), MISSING), rng)
    completed = [sample(chain, 1, h, rng)[0] if is_possible(chain, h) else h for h in halves]
    row = {
        "nll": train.nll(chain.log_prob(train.codes)),
        "test_nll": test.nll(chain.log_prob(test.codes)),
        "floor": train.least_nll,
        "n_params": chain.n_params,
        "status": fit.status,
        "bonds": chain.bonds,
        "samples": _spelt(samples),
        "originals": _spelt(test.codes[:SHOWN]),
        "completions": _spelt(np.where(np.equal(completed, MISSING), HIDDEN, completed)),
    }
    return Outcome(row, saved)
