"""The scikit-learn face of `tnexp fit --sequences`."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from tnexp.api import model_file
from tnexp.api.seeds import seed_of
from tnexp.api.sequences import LabelledChain
from tnexp.data.alphabet import Alphabet, RawSequences
from tnexp.data.cells import several
from tnexp.fitting.settings import FitOptions


class SequenceModel(DensityMixin, BaseEstimator):
    """A distribution over the sequences of each length, with one core for all positions.

    Sequences are strings, lists of labels, or the rows of a table, which may end early.

    Parameters
    ----------
    model, rank : the family and its rank. None chooses on validation sequences.
    random_state : seeds the fit.
    purification : the purification size of an LPS.
    effort : scales the work spent on choosing and searching.
    missing : symbols that mean a gap, besides NaN, None and the empty string.
    unseen : "error", or "missing" to sum out a symbol that the fit never saw.

    Attributes
    ----------
    model_, rank_ : the family and the rank.
    alphabet_ : the symbols, in the order of the core's.
    cores_ : the start, the shared core and the end.
    correlation_length_ : the distance over which the slowest clear dependence falls by e.
    """

    def __init__(
        self, model: str | None = None, rank: int | None = None, random_state: Any = 0, *,
        purification: int = 2, effort: float = 1.0, missing: Any = None, unseen: str = "error",
    ) -> None:  # fmt: skip
        self.model, self.rank, self.random_state = model, rank, random_state
        self.purification = purification
        self.effort = effort
        self.missing = missing
        self.unseen = unseen

    def fit(self, sequences: Any, y: None = None) -> Self:
        seed = seed_of(self.random_state)
        options = FitOptions(
            self.model, self.rank, self.purification, seed=seed, effort=self.effort
        )
        alphabet = Alphabet.of(raw := RawSequences.of(sequences), several(self.missing))
        return self._adopt(LabelledChain.fit(raw, options, alphabet))

    def _adopt(self, fitted: LabelledChain) -> Self:
        self.fitted_ = fitted
        self.alphabet_ = fitted.alphabet.values
        self.cores_ = fitted.chain.cores
        self.model_, self.rank_ = fitted.chain.family.name, fitted.chain.rank
        return self

    @property
    def correlation_length_(self) -> float:
        return self.fitted_.decay.length

    def _raw(self, sequences: Any) -> RawSequences:
        check_is_fitted(self)
        return RawSequences.of(sequences)

    def score_samples(self, sequences: Any) -> np.ndarray:
        """The log-probability of each in nats, given its length, with its gaps summed out."""
        raw = self._raw(sequences)
        return self.fitted_.log_prob(raw, self.unseen)

    def score(self, sequences: Any, y: None = None) -> float:
        """The mean of those: higher is better."""
        return float(self.score_samples(sequences).mean())

    def predict_proba(self, sequences: Any, length: int | None = None) -> pd.DataFrame:
        """The distribution of each one's next symbol, if it goes on to this `length`.

        By default that is the median in training, or one more than it has.
        """
        raw = self._raw(sequences)
        return pd.DataFrame(
            self.fitted_.following(raw, self.unseen, length), raw.index, self.alphabet_
        )

    def predict(self, sequences: Any, length: int | None = None) -> np.ndarray:
        """Each one's likeliest next symbol."""
        best = self.predict_proba(sequences, length).to_numpy().argmax(axis=1)
        return self.fitted_.alphabet.decode(best)

    def sample(
        self, n: int = 1, length: int | None = None, prefix: Any = None, random_state: Any = None
    ) -> list[Any]:
        """Exact samples of this `length`, prefix included: strings if it was fitted to those."""
        first = self._raw([() if prefix is None else prefix])
        codes = self.fitted_.sample(n, length, first, seed_of(random_state))
        rows = self.fitted_.alphabet.decode(codes).tolist()
        return list(map("".join, rows)) if self.fitted_.alphabet.separator == "" else rows

    def impute(self, sequences: Any) -> Any:
        """A copy with each gap's likeliest symbol, given the rest of its sequence."""
        raw = self._raw(sequences)
        gaps, codes = self.fitted_.fillings(raw, self.unseen)
        flat = np.array([*raw.values, None], object)[raw.codes]
        flat[gaps] = self.fitted_.alphabet.decode(codes, text=raw.separator == "")
        if getattr(sequences, "ndim", 0) != 2:
            pieces = np.split(flat, raw.lengths.cumsum())[:-1]
            return ["".join(each) if raw.separator == "" else each.tolist() for each in pieces]
        cells = np.array(sequences, object)
        cells[np.arange(cells.shape[1]) < raw.lengths[:, None]] = flat
        if isinstance(sequences, pd.DataFrame):
            return pd.DataFrame(cells, sequences.index, sequences.columns).infer_objects()
        return cells if sequences.dtype.kind in "US" else cells.astype(sequences.dtype)

    def states(self, sequences: Any) -> list[np.ndarray]:
        """In an `hmm`, each one's most probable path through the states, which count from 1."""
        raw = self._raw(sequences)
        return np.split(self.fitted_.states(raw, self.unseen), raw.lengths.cumsum())[:-1]

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        model_file.save(self.fitted_, Path(path))

    @classmethod
    def of(cls, fitted: LabelledChain) -> Self:
        chain, marks = fitted.chain, list(fitted.alphabet.marks) or None
        size = chain.purification if chain.family.purified else 2
        seed = fitted.training.get("seed", 0)
        return cls(chain.family.name, chain.rank, seed, purification=size, missing=marks)._adopt(
            fitted
        )
