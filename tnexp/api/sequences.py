"""A shared chain together with its alphabet: what a model file holds, and what it answers."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from tnexp.api import cores
from tnexp.api.answers import lenient
from tnexp.data.alphabet import Alphabet, RawSequences
from tnexp.data.cells import listed
from tnexp.data.ragged import Sequences
from tnexp.data.rows import MISSING
from tnexp.errors import InputError, require_from
from tnexp.fitting.settings import FitOptions
from tnexp.fitting.shared import fit_shared
from tnexp.fitting.validated import Progress
from tnexp.models import decay, sequences
from tnexp.models.families import family_named
from tnexp.models.shared import SharedChain
from tnexp.structure.dependence import grouped

# Correlations tell at most this many symbols apart. The rarest count as one.
_GROUPS = 12


@dataclass(frozen=True, eq=False)
class LabelledChain:
    """`training` has the `counts` of the symbols, the `median` and `longest` lengths, and more."""

    NAMES: ClassVar = ("shared_chain",)
    ESTIMATOR: ClassVar = "SequenceModel"
    chain: SharedChain
    alphabet: Alphabet
    training: dict[str, Any]

    @classmethod
    def fit(
        cls, raw: RawSequences, options: FitOptions, alphabet: Alphabet | None = None,
        progress: Progress = lambda *_: None,
    ) -> Self:  # fmt: skip
        data = (alphabet := alphabet or Alphabet.of(raw)).encode(raw)
        chain, facts = fit_shared(data, options, progress)
        lengths = data.lengths[data.lengths > 0]
        facts |= {
            "seed": options.seed,
            "median": int(np.median(lengths)),
            "longest": int(lengths.max()),
        }
        model = cls(chain, alphabet, facts | {"counts": np.bincount(data.codes + 1)[1:].tolist()})
        reach = min(model.training["longest"] - 1, decay.FARTHEST)
        model.training["decay"] = model.decay_in(data, reach)
        return model

    @property
    def _groups(self) -> np.ndarray:
        return grouped(np.array(self.training["counts"]), _GROUPS, False)

    @cached_property
    def decay(self) -> decay.Decay:
        facts = self.training
        return decay.Decay.of(self.chain, self._groups, facts["longest"], sum(facts["counts"]))

    def decay_in(self, data: Sequences, reach: int) -> list[list[float]]:
        """Some distances up to `reach`, and the strength of the dependence at each."""
        distances = np.unique(
            [*range(1, min(reach, 16) + 1), *np.geomspace(1, reach or 1, 32).round()]
        )
        distances = distances[distances <= reach].astype(int)
        return [distances.tolist(), decay.in_data(data, self._groups, distances).tolist()]

    def encode(self, raw: RawSequences, unseen: str) -> Sequences:
        return _without_unseen(self.alphabet.encode(raw, lenient(unseen)))

    def log_prob(self, raw: RawSequences, unseen: str) -> np.ndarray:
        return sequences.log_prob(self.chain, self.encode(raw, unseen))

    def following(self, raw: RawSequences, unseen: str, length: int | None = None) -> np.ndarray:
        """(sequence, symbol). By default each goes on to the median length, or by one symbol."""
        if length is not None:
            require_from(int(raw.lengths.max(initial=0)) + 1, whole=True, **{"the length": length})
        lengths = np.maximum(raw.lengths + 1, length or self.training["median"])
        chances = sequences.following(self.chain, self.encode(raw, unseen), lengths)
        _require_possible(raw, np.flatnonzero(~chances.any(axis=1)))
        return chances

    def fillings(self, raw: RawSequences, unseen: str) -> tuple[np.ndarray, np.ndarray]:
        """The gaps' places, and their likeliest codes. A symbol never seen stays as it is."""
        data, best = self.alphabet.encode(raw, lenient(unseen)), np.empty(len(raw.codes), np.int16)
        gaps, data = np.flatnonzero(data.codes == MISSING), _without_unseen(data)
        for places, chances in sequences.posteriors(self.chain, data):
            _require_possible(raw, data.owners(places[~chances.any(axis=1)]))
            best[places] = chances.argmax(axis=1)
        return gaps, best[gaps]

    def states(self, raw: RawSequences, unseen: str) -> np.ndarray:
        """For each symbol, its state on the most probable path, counted from 1."""
        if not self.chain.family.nonnegative:
            raise InputError(
                f"a {self.chain.family.name} has no hidden states; fit with --model hmm (in "
                "Python, model='hmm')"
            )
        paths = sequences.best_paths(self.chain, data := self.encode(raw, unseen))
        _require_possible(raw, data.owners(np.flatnonzero(paths < 0)))
        return paths + 1

    def sample(
        self, count: int, length: int | None, prefix: RawSequences, seed: int | None
    ) -> np.ndarray:
        """(sequence, position): codes that begin with the one `prefix`, which `length` includes."""
        first = self.alphabet.encode(prefix).codes
        length = max(self.training["median"], len(first) + 1) if length is None else length
        require_from(0, whole=True, **{"the number of samples": count})
        require_from(max(1, len(first)), whole=True, **{"the length, with the prefix,": length})
        if MISSING in first:
            raise InputError("a prefix cannot have gaps")
        drawn = sequences.sample(
            self.chain, count, length - len(first), first, np.random.default_rng(seed)
        )
        return np.hstack([np.tile(first, (count, 1)), drawn])

    def report(self) -> list[str]:
        chain, facts = self.chain, self.training
        size = f", purification {chain.purification}" * chain.family.purified
        valid = [
            f"validation NLL: {facts[k]:.4f} nats per symbol" for k in {"valid_nll"} & {*facts}
        ]
        return [
            f"model: {chain.family.name}, rank {chain.rank}{size}, with one core for all positions",
            f"parameters: {chain.n_params:,}", *valid, f"status: {facts['status']}",
            f"correlation length: {_distance(self.decay.length)}",
        ]  # fmt: skip

    def describe(self) -> list[str]:
        labels, marks = self.alphabet.labels, self.alphabet.marks
        return [
            *self.report(),
            f"slowest mode, whether or not it shows: {_distance(decay.slowest_mode(self.chain))}",
            f"symbols: {listed(labels, 40)}",
            *[f"gap marks: {listed(marks)}"] * bool(marks),
        ]

    def parts(self) -> tuple[dict[str, Any], cores.Arrays]:
        meta = {"format": 2, "model": self.NAMES[0], "family": self.chain.family.name}
        arrays = dict(zip(("start", "core", "end"), self.chain.cores, strict=True))
        return meta | {"alphabet": asdict(self.alphabet), "training": self.training}, arrays

    @classmethod
    def from_parts(cls, meta: Mapping[str, Any], arrays: cores.Arrays) -> Self:
        alphabet, family = Alphabet(**meta["alphabet"]), family_named(meta["family"])
        found, facts = [arrays[name] for name in ("start", "core", "end")], meta["training"]
        chain = cores.read_chain(family, found, [1, len(alphabet.values), 1])
        if len(set(chain.bonds[1:-1])) > 1 or len({core.shape[2] for core in found}) > 1:
            raise ValueError("its cores do not fit together")
        if (
            len(facts["counts"]) != len(alphabet.values)
            or not facts["longest"] >= facts["median"] > 0
        ):
            raise ValueError("its record of the training is inconsistent")
        return cls(SharedChain.of(family, chain.cores), alphabet, facts)


def _without_unseen(data: Sequences) -> Sequences:
    return replace(data, codes=np.maximum(data.codes, MISSING))


def _distance(length: float) -> str:
    return "infinite" if length == math.inf else f"{length:,.3g} symbols".replace("e+0", "e")


def _require_possible(raw: RawSequences, impossible: np.ndarray) -> None:
    if len(impossible):
        raise InputError(f"{raw.name_of(impossible[0])}: the model gives it probability 0")
