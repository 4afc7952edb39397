"""A distribution together with its table's labels: what a model file holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from tnexp.api import cores, description
from tnexp.data.codebook import Codebook
from tnexp.models.bayesnet import GRAPHS, BayesNet
from tnexp.models.families import FAMILIES
from tnexp.models.mixture import Mixture
from tnexp.structure.pairs import Pairs

_FACTS = {
    "nll": "training NLL: {:.4f} nats per row",
    "nll_rows": "  measured on {:,} of the rows",
    "valid_nll": "validation NLL: {:.4f} nats per row",
    "kl": "KL: {:.6g} nats",
    "compression": "compression ratio: {:.4g} entries for each parameter",
    "method": "trained by: {}",
    "status": "status: {}",
}


@dataclass(frozen=True, eq=False)
class LabelledMixture:
    """`training` records how the model was fitted, and `pairs` what its rows showed."""

    NAMES: ClassVar = tuple(FAMILIES)
    ESTIMATOR: ClassVar = "DensityModel"
    density: Mixture
    codebook: Codebook
    training: dict[str, Any] = field(default_factory=dict)
    pairs: Pairs | None = None

    @property
    def order(self) -> list[int]:
        """The columns in the order of the first member's sites."""
        return list(self.density.members[0].topology.visible.columns)

    @property
    def observations(self) -> float:
        """How many whole rows of equal weight it has learnt from. A tensor is known exactly."""
        rows = self.training.get("worth", self.training.get("rows", math.inf))
        return math.inf if "kl" in self.training else float(rows)

    def report(self) -> list[str]:
        """The model's size and what is known of its training, a line each."""
        facts = (text.format(self.training[k]) for k, text in _FACTS.items() if k in self.training)
        return [
            f"model: {description.title(self.density)}",
            f"parameters: {self.density.n_params:,}",
            *facts,
            *(f"target: {name}" for name in self.training.get("targets", ())),
        ]

    def describe(self) -> list[str]:
        marks = self.codebook.marks.labels
        lines = [*self.report(), *[f"missing-value marks: {', '.join(marks)}"] * bool(marks)]
        return [*lines, *description.structure(self.density, self.codebook.columns)]

    def parts(self) -> tuple[dict[str, Any], cores.Arrays]:
        meta, arrays, listed = cores.write(self.density)
        if self.pairs:
            arrays["information"] = self.pairs.information[np.ix_(listed, listed)]
            arrays["information_rows"] = self.pairs.rows[np.ix_(listed, listed)].astype(np.float32)
            arrays["information_groups"] = np.concatenate([self.pairs.groups[k] for k in listed])
        return {**meta, **self.codebook.to_meta(listed), "training": self.training}, arrays

    @classmethod
    def from_parts(cls, meta: Mapping[str, Any], arrays: cores.Arrays) -> Self:
        (codebook, listed), training = Codebook.from_meta(meta), meta.get("training", {})
        mixture = cores.read(meta, arrays, listed, sizes := list(map(len, meta["categories"])))
        if (information := arrays.get("information")) is None:
            return cls(mixture, codebook, training)
        # Without the other two arrays, it is of all rows, and of the labels as they are.
        rows = arrays.get("information_rows", np.full_like(information, training.get("rows", 0)))
        places = arrays.get("information_groups", np.concatenate(list(map(np.arange, sizes))))
        groups, back = np.split(places, np.cumsum(sizes)[:-1]), np.argsort(listed)
        both = np.ix_(back, back)
        pairs = Pairs(information[both], rows[both], [groups[k] for k in back])
        return cls(mixture, codebook, training, pairs)


@dataclass(frozen=True, eq=False)
class LabelledBayesNet:
    NAMES: ClassVar = GRAPHS
    density: BayesNet
    codebook: Codebook
    name: str = "bayesnet"

    def describe(self) -> list[str]:
        names = self.codebook.names
        lines = [f"model: {self.name}", f"parameters: {self.density.n_params:,}"]
        lines.append("columns, with their parents:")
        for child, family in zip(names, self.density.parents, strict=True):
            lines.append(f"  {child}: {', '.join(names[k] for k in family) or '-'}")
        return lines

    def parts(self) -> tuple[dict[str, Any], cores.Arrays]:
        meta = {"model": self.name, **self.codebook.to_meta(), "parents": self.density.parents}
        return meta, {f"table_{k}": table for k, table in enumerate(self.density.tables)}

    @classmethod
    def from_parts(cls, meta: Mapping[str, Any], arrays: cores.Arrays) -> Self:
        codebook = Codebook.from_meta({**meta, "table_order": meta["columns"]})[0]
        parents, sizes = [tuple(family) for family in meta["parents"]], codebook.sizes
        tables = [arrays[f"table_{k}"] for k in range(len(sizes))]
        for child, (family, table) in enumerate(zip(parents, tables, strict=True)):
            if table.shape != tuple(sizes[k] for k in (*family, child)):
                raise ValueError(f"table_{child} has the wrong shape")
        return cls(BayesNet(parents, tables), codebook, meta["model"])


# What gives each row of a table a probability.
Labelled = LabelledMixture | LabelledBayesNet
