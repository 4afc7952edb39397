"""The scikit-learn face of the MPS classifier."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tnexp.api import model_file
from tnexp.api.seeds import seed_of
from tnexp.supervised.chain import ChainClassifier
from tnexp.supervised.training import ClassifierOptions, fit_classifier


class MPSClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose weights, over all products of features, form a chain.

    Features are scaled to [0, 1] by their training range. Training starts from the best linear
    model, which a chain holds exactly.

    Parameters
    ----------
    rank : the largest bond size.
    feature_map : "linear" for (1, x), or "trigonometric" for (cos, sin) of πx/2.
    solver : "adam" trains all cores at once on the cross-entropy; "sweeps" trains two at a time on
        the squared error.
    epochs : passes over the rows (adam) or along the chain (sweeps). None chooses; 0 keeps the
        linear model.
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

    def fit(self, X: Any, y: Any) -> Self:
        options = ClassifierOptions(
            self.rank, self.feature_map, self.solver, self.epochs, self.noise, self.cutoff
        )
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        rng = np.random.default_rng(seed_of(self.random_state))
        return self._adopt(fit_classifier(X, y, options, rng))

    def _adopt(self, fitted: ChainClassifier) -> Self:
        self.fitted_, self.classes_, self.bonds_ = fitted, fitted.classes, fitted.bonds
        self.n_features_in_ = len(fitted.cores)
        return self

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.fitted_.scores(validate_data(self, X, reset=False))

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each row and class; with two classes, the second's lead over the first."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    @available_if(lambda self: self.solver == "adam")
    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the scores. Sweeps do not fit probabilities, so they have none."""
        return softmax(self._scores(X), axis=1)

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", np.empty(0)).tolist()
        training = self.fitted_.training | {"feature_names": names}
        model_file.save(replace(self.fitted_, training=training), Path(path))

    @classmethod
    def of(cls, fitted: ChainClassifier) -> Self:
        model = cls(**fitted.training["options"])._adopt(fitted)
        if names := fitted.training.get("feature_names"):
            model.feature_names_in_ = np.array(names, object)
        return model
