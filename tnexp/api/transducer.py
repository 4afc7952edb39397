"""The scikit-learn face of the matrix product operator."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tnexp.api import model_file
from tnexp.api.operator import LabelledOperator
from tnexp.api.seeds import seed_of


class SequenceTransducer(BaseEstimator):
    """A distribution of output sequences given input sequences of the same length.

    `X` and `Y` are tables of labels, or lists of strings, with one sequence in each row. `Y` may
    have gaps, which are summed out.

    Parameters
    ----------
    rank : the largest bond size. Validation may choose a lower one; None allows up to 64.
    random_state : seeds the fit.

    Attributes
    ----------
    rank_ : the largest bond size that it uses.
    cores_ : each (left, output, input, right). The middle one serves all positions that have none.
    """

    def __init__(self, rank: int | None = None, random_state: Any = 0) -> None:
        self.rank, self.random_state = rank, random_state

    def fit(self, X: Any, Y: Any) -> Self:
        return self._adopt(LabelledOperator.fit(X, Y, self.rank, seed_of(self.random_state)))

    def _adopt(self, fitted: LabelledOperator) -> Self:
        self.fitted_, self.rank_, self.cores_ = fitted, fitted.operator.rank, fitted.operator.cores
        return self

    def _inputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.fitted_.encode(X)

    def _outputs(self, codes: np.ndarray, X: Any) -> Any:
        found = self.fitted_.outputs.decode(codes)
        if self.fitted_.outputs.separator == "":
            return list(map("".join, found))
        return pd.DataFrame(found, X.index) if isinstance(X, pd.DataFrame) else found

    def predict(self, X: Any) -> Any:
        """At each position, the likeliest output given the whole input."""
        inputs = self._inputs(X)
        return self._outputs(self.fitted_.operator.predict(inputs), X)

    def sample(self, X: Any, random_state: Any = None) -> Any:
        """For each input, one exact draw of the whole output."""
        inputs, rng = self._inputs(X), np.random.default_rng(seed_of(random_state))
        return self._outputs(self.fitted_.operator.sample(inputs, rng), X)

    def score_samples(self, X: Any, Y: Any) -> np.ndarray:
        """log P(Y | X) for each row, in nats."""
        inputs = self._inputs(X)
        return self.fitted_.operator.log_prob(inputs, self.fitted_.encode_outputs(Y, inputs))

    def score(self, X: Any, Y: Any) -> float:
        """The mean of those: higher is better."""
        return float(self.score_samples(X, Y).mean())

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        model_file.save(self.fitted_, Path(path))

    @classmethod
    def of(cls, fitted: LabelledOperator) -> Self:
        return cls(fitted.training["rank"], fitted.training["seed"])._adopt(fitted)
