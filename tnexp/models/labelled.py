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

_FACTS = {
    "nll": "training NLL: {:.4f} nats per row",
    "valid_nll": "validation NLL: {:.4f} nats per row",
    "kl": "KL: {:.6g} nats",
    "compression": "compression ratio: {:.4g} entries for each parameter",
    "method": "trained by: {}",
    "status": "status: {}",
}


@dataclass(frozen=True, eq=False)
class LabelledChain:
    """`codebook` is in chain order. `training` records how the model was fitted.

    `information` is the training data's mutual information between each two columns, if known.
    """

    chain: Chain
    codebook: Codebook
    training: dict[str, Any] = field(default_factory=dict)
    information: np.ndarray | None = None

    @property
    def title(self) -> str:
        chain, count = self.chain, self.chain.members
        size = f", purification {chain.purification}" * chain.family.purified
        parts = f" (the average of {count} fits of rank {chain.rank // count})" * (count > 1)
        return f"{chain.family.name}, rank {chain.rank}{size}{parts}"

    def report(self) -> list[str]:
        """The model's size and what is known of its training, a line each."""
        facts = (
            text.format(self.training[key]) for key, text in _FACTS.items() if key in self.training
        )
        return [f"model: {self.title}", f"parameters: {self.chain.n_params:,}", *facts]

    def to_bytes(self) -> bytes:
        meta = {"model": self.chain.family.name, **archive.describe(self.codebook)}
        members = self.chain.members
        arrays = {f"core_{site}": core for site, core in enumerate(self.chain.cores)}
        if self.information is not None:
            arrays["information"] = self.information
        return archive.pack(
            {**meta, "members": members, "training": self.training}, arrays, members > 1
        )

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
            chain = Chain(family, cores, int(meta.get("members", 1)))
            _validate(chain, codebook)
            return cls(chain, codebook, meta.get("training", {}), arrays.get("information"))


def _validate(chain: Chain, codebook: Codebook) -> None:
    """The compiled kernel trusts the shapes that it is given, so a file's are checked here."""
    family, bonds = chain.family, [*chain.bonds[:-1], 1]
    for site, (core, size) in enumerate(zip(chain.cores, codebook.sizes, strict=True)):
        slices = core.shape[2] if family.purified else 1
        if core.shape != (bonds[site], size, slices, bonds[site + 1]) or not core.size:
            raise ValueError(f"core_{site} has the wrong shape")
        if not np.isfinite(core).all() or (family.nonnegative and (core < 0).any()):
            raise ValueError(f"core_{site} has entries that {family.name} cannot have")
    if not chain.cores or not all(core.any() for core in chain.cores):
        raise ValueError("it gives every row probability 0")
    if chain.members != 1:
        blocks = [core for member in chain.split for core in member.cores]
        inside, total = (sum(map(np.count_nonzero, cores)) for cores in (blocks, chain.cores))
        if family.squared or inside != total or not all(block.size for block in blocks):
            raise ValueError("its cores are not those of an average of `members` chains")
