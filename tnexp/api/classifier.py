"""The scikit-learn face of the MPS classifier."""

from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from tnexp.api.supervised import Classifier
from tnexp.supervised.chain import ChainClassifier
from tnexp.supervised.training import ClassifierOptions, fit_classifier


class MPSClassifier(Classifier):
    """A classifier whose weights, over all products of features, form a chain.

    Features are scaled to [0, 1] by their usual range. Training starts from a linear model, which
    a chain holds exactly, and keeps one if validation rows prefer that.

    Parameters
    ----------
    rank : the largest bond size.
    feature_map : "linear" for (1, x), or "trigonometric" for (cos, sin) of πx/2.
    solver : "adam" trains all cores at once on the cross-entropy; "sweeps" trains two at a time on
        the squared error.
    epochs : the most passes over the rows (adam) or along the chain (sweeps). None chooses; 0
        keeps the linear model.
    noise : the standard deviation of the noise that adam adds to the scaled features.
    cutoff : the share of a pair of cores that may be cut to shrink their bond.
    random_state : seeds the fit.

    Attributes
    ----------
    classes_ : the class labels.
    bonds_ : the bond sizes along the chain.
    """

    def __init__(
        self, rank: int = 20, feature_map: str = "linear", solver: str = "adam",
        epochs: int | None = None, noise: float = 0.05, cutoff: float = 1e-6, random_state: Any = 0,
    ) -> None:  # fmt: skip
        self.rank, self.feature_map, self.solver, self.epochs = rank, feature_map, solver, epochs
        self.noise, self.cutoff, self.random_state = noise, cutoff, random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> ChainClassifier:
        options = ClassifierOptions(
            self.rank, self.feature_map, self.solver, self.epochs, self.noise, self.cutoff
        )
        return fit_classifier(X, y, options, rng)

    @property
    def bonds_(self) -> list[int]:
        return list(self.fitted_.bonds)

    @available_if(lambda self: self.solver == "adam")
    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the scores. Sweeps do not fit probabilities, so they have none."""
        return super().predict_proba(X)
