"""A matrix product operator together with its two alphabets: what a model file holds."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from tnexp.api.cores import Arrays
from tnexp.data.alphabet import Alphabet, RawSequences
from tnexp.data.cells import listed
from tnexp.data.rows import MISSING
from tnexp.errors import InputError, require_from
from tnexp.fitting.transducing import fit_operator
from tnexp.fitting.windows import Pairs
from tnexp.limits import MAX_COLUMNS
from tnexp.models.operator import Operator


def _grid(
    alphabet: Alphabet, raw: RawSequences, name: str, like: np.ndarray | None = None
) -> np.ndarray:
    """Codes as (sequence, position). Outputs are `like` their inputs, and may end in gaps."""
    try:
        codes = alphabet.encode(raw).codes
    except InputError as error:
        raise InputError(f"{name}, {str(error).rpartition('; --')[0]}") from None
    shape = len(raw.lengths), int(raw.lengths.max(initial=0))
    if like is not None and shape != like.shape:
        raise InputError(
            "X has {:,} × {:,} symbols, but Y has {:,} × {:,}".format(*like.shape, *shape)
        )
    if not 0 < shape[1] <= MAX_COLUMNS // 2:
        raise InputError(f"a sequence in {name} must have 1 to {MAX_COLUMNS // 2:,} symbols")
    grid = np.full(shape, MISSING, np.int16)
    grid[np.arange(shape[1]) < raw.lengths[:, None]] = codes
    if like is None and MISSING in grid:
        row = int((grid == MISSING).any(axis=1).argmax())
        raise InputError(
            f"X, {raw.name_of(row)}: an input cannot have a gap or end early; pad it with a label"
        )
    return grid


@dataclass(frozen=True, eq=False)
class LabelledOperator:
    NAMES: ClassVar = ("operator",)
    ESTIMATOR: ClassVar = "SequenceTransducer"
    operator: Operator
    inputs: Alphabet
    outputs: Alphabet
    training: dict[str, Any]

    @classmethod
    def fit(cls, X: Any, Y: Any, rank: int | None, seed: int) -> Self:
        require_from(1, whole=True, rank=1 if rank is None else rank)
        first, second = RawSequences.of(X), RawSequences.of(Y)
        inputs, outputs = Alphabet.of(first), Alphabet.of(second)
        codes, sizes = _grid(inputs, first, "X"), (len(inputs.values), len(outputs.values))
        data = Pairs(codes, _grid(outputs, second, "Y", codes), sizes)
        operator, nll = fit_operator(data, rank := rank and int(rank), np.random.default_rng(seed))
        facts = {"length": codes.shape[1], "valid_nll": nll, "rank": rank, "seed": seed}
        return cls(operator, inputs, outputs, facts)

    def encode(self, X: Any) -> np.ndarray:
        """Another length is possible only if a core was shared in training."""
        codes = _grid(self.inputs, RawSequences.of(X), "X")
        length, count = codes.shape[1], len(self.operator.cores)
        shared = count < self.training["length"]
        if length < count or (length > count and not shared):
            raise InputError(
                f"X has {length:,} positions, and the model takes {count:,}" + " or more" * shared
            )
        return codes

    def encode_outputs(self, Y: Any, inputs: np.ndarray) -> np.ndarray:
        return _grid(self.outputs, RawSequences.of(Y), "Y", inputs)

    def describe(self) -> list[str]:
        cores, length = self.operator.cores, self.training["length"]
        return [
            f"model: a matrix product operator, rank {self.operator.rank}",
            f"parameters: {sum(map(np.count_nonzero, cores)):,}",
            f"cores: {len(cores):,}, for {length:,} positions",
            f"inputs: {listed(self.inputs.labels, 40)}",
            f"outputs: {listed(self.outputs.labels, 40)}",
        ]

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        meta = {"format": 2, "model": self.NAMES[0], "training": self.training}
        meta |= {"inputs": asdict(self.inputs), "outputs": asdict(self.outputs)}
        return meta, {f"core_{k}": core for k, core in enumerate(self.operator.cores)}

    @classmethod
    def from_parts(cls, meta: Mapping[str, Any], arrays: Arrays) -> Self:
        inputs = Alphabet(**meta["inputs"])
        outputs = Alphabet(**meta["outputs"])
        facts = meta["training"]
        cores = [arrays[f"core_{k}"].astype(float, casting="same_kind") for k in range(len(arrays))]
        for k, (left, right) in enumerate(pairwise([1, *map(len, cores[1:]), 1])):
            repeated = k == len(cores) // 2 and len(cores) < facts["length"]
            if (
                cores[k].shape
                != (left, len(outputs.values), len(inputs.values), left if repeated else right)
                or cores[k].shape[3] != right
            ):
                raise ValueError(f"core_{k} has the wrong shape")
            if not (np.isfinite(cores[k]) & (cores[k] >= 0)).all():
                raise ValueError(f"core_{k} has entries that an operator cannot have")
        return cls(Operator(cores), inputs, outputs, facts)
