"""A chain together with its table's labels: what a model file holds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tnexp.data.codebook import Codebook
from tnexp.errors import InputError
from tnexp.models import archive
from tnexp.models.chain import Chain
from tnexp.models.families import FAMILIES


@dataclass(frozen=True, eq=False)
class LabelledChain:
    """`codebook` is in chain order. `training` records how the model was fitted."""

    chain: Chain
    codebook: Codebook
    training: dict[str, Any] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        meta = {"model": self.chain.family.name, **archive.describe(self.codebook)}
        cores = {f"core_{site}": core for site, core in enumerate(self.chain.cores)}
        return archive.pack({**meta, "training": self.training}, cores)

    @classmethod
    def load(cls, source: Path | bytes) -> "LabelledChain":
        with archive.unpacked(source) as (meta, arrays):
            if meta["model"] not in FAMILIES:
                raise InputError(f"it holds a {meta['model']}, and this needs a chain model")
            family, codebook = FAMILIES[meta["model"]], archive.codebook_of(meta)
            dtype = complex if family.complex else float
            cores = [
                arrays[f"core_{site}"].astype(dtype, casting="same_kind", copy=False)
                for site in range(len(codebook.columns))
            ]
            chain = Chain(family, cores)
            _validate(chain, codebook)
            return cls(chain, codebook, meta.get("training", {}))


def _validate(chain: Chain, codebook: Codebook) -> None:
    """The compiled kernel trusts the shapes that it is given, so a file's are checked here."""
    family, bonds = chain.family, [*chain.bonds[:-1], 1]
    for site, (core, size) in enumerate(zip(chain.cores, codebook.sizes, strict=True)):
        slices = core.shape[2] if family.purified else 1
        if core.shape != (bonds[site], size, slices, bonds[site + 1]) or not core.size:
            raise ValueError(f"core_{site} has the wrong shape")
        if not np.isfinite(core).all() or (family.nonnegative and (core < 0).any()):
            raise ValueError(f"core_{site} has entries that {family.name} cannot have")
    if not chain.cores or not any(core.any() for core in chain.cores):
        raise ValueError("it has no cores")
