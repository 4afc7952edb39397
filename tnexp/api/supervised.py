"""What the estimators on numeric features share."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tnexp.api import model_file
from tnexp.api.seeds import seed_of
from tnexp.contraction.threads import serial_blas
from tnexp.supervised.features import Features
from tnexp.supervised.stored import NetworkClassifier
from tnexp.supervised.validation import Choice


class Numeric(BaseEstimator):
    """`fitted_` is what its file holds, and `status_` says why its training stopped."""

    NAME: ClassVar[str]
    random_state: Any
    fitted_: Any
    _fit: Callable[[np.ndarray, Any, np.random.Generator], Any]

    def _fitted(self, X: np.ndarray, y: Any) -> Self:
        with serial_blas():
            return self._adopt(self._fit(X, y, np.random.default_rng(seed_of(self.random_state))))

    def _stored(self, choice: Choice, features: Features, classes: np.ndarray) -> NetworkClassifier:
        settings = {
            k: np.asarray(v).tolist() for k, v in self.get_params().items() if k != "random_state"
        }
        facts = {"options": settings, "status": choice.status}
        return NetworkClassifier(self.NAME, choice.network, features, classes, choice.scale, facts)

    def _adopt(self, fitted: Any) -> Self:
        self.fitted_, self.n_features_in_ = fitted, len(fitted.features.low)
        self.n_params_, self.status_ = fitted.n_params, fitted.training.get("status")
        return self

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(self.fitted_.scores(validate_data(self, X, reset=False)))

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", np.empty(0)).tolist()
        training = self.fitted_.training | {"feature_names": names}
        model_file.save(replace(self.fitted_, training=training), Path(path))

    @classmethod
    def of(cls, fitted: Any) -> Self:
        settings = {
            k: tuple(v) if isinstance(v, list) else v for k, v in fitted.training["options"].items()
        }
        model = cls(**settings)._adopt(fitted)
        if names := fitted.training.get("feature_names"):
            model.feature_names_in_ = np.array(names, object)
        return model


class Classifier(ClassifierMixin, Numeric):
    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        return self._fitted(X, y)

    def _adopt(self, fitted: Any) -> Self:
        self.classes_ = fitted.classes
        return super()._adopt(fitted)

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each row and class; with two classes, the second's lead over the first."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        best = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.asarray(softmax(self._scores(X), axis=1))
