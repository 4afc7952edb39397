"""A distribution together with its table's labels: what a model file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from tnexp.api import cores
from tnexp.data.codebook import Codebook
from tnexp.models.bayesnet import GRAPHS, BayesNet
from tnexp.models.families import FAMILIES
from tnexp.models.mixture import Mixture

_FACTS = {
    "nll": "training NLL: {:.4f} nats per row",
    "valid_nll": "validation NLL: {:.4f} nats per row",
    "kl": "KL: {:.6g} nats",
    "compression": "compression ratio: {:.4g} entries for each parameter",
    "method": "trained by: {}",
    "status": "status: {}",
}
_LABELS_SHOWN = 12


@dataclass(frozen=True, eq=False)
class LabelledMixture:
    """`training` records how the model was fitted.

    `information` is the training data's mutual information between each two columns, if known.
    """

    NAMES: ClassVar = tuple(FAMILIES)
    density: Mixture
    codebook: Codebook
    training: dict[str, Any] = field(default_factory=dict)
    information: np.ndarray | None = None

    @property
    def order(self) -> list[int]:
        """The columns in the order of the first member's sites."""
        return list(self.density.members[0].topology.columns)

    @property
    def title(self) -> str:
        members, first = self.density.members, self.density.members[0]
        names = " and ".join(dict.fromkeys(member.family.name for member in members))
        size = f", purification {first.purification}" * first.family.purified
        ranks = " or ".join(map(str, sorted({member.rank for member in members})))
        parts = f" (the average of {len(members)} fits of rank {ranks})" * (len(members) > 1)
        return f"{names}, rank {self.density.rank}{size}{parts}"

    def report(self) -> list[str]:
        """The model's size and what is known of its training, a line each."""
        facts = (text.format(self.training[k]) for k, text in _FACTS.items() if k in self.training)
        return [f"model: {self.title}", f"parameters: {self.density.n_params:,}", *facts]

    def describe(self) -> list[str]:
        lines, members = self.report(), self.density.members
        if len({member.topology for member in members}) == 1 and members[0].topology.is_chain:
            inner = np.sum([member.bonds[1:-1] for member in members], axis=0, dtype=int)
            lines.append(f"bonds: {' '.join(map(str, [1, *inner, 1]))}")
        if marks := self.codebook.marks.labels:
            lines.append(f"missing-value marks: {', '.join(marks)}")
        lines.append("columns in chain order, with their kinds and labels:")
        for column in (self.codebook.columns[k] for k in self.order):
            more = len(column.labels) - _LABELS_SHOWN
            labels = " | ".join(label or "(empty)" for label in column.labels[:_LABELS_SHOWN])
            lines.append(
                f"  {column.name}: {column.kind}; {labels}" + f" and {more} more" * (more > 0)
            )
        return lines

    def parts(self) -> tuple[dict[str, Any], cores.Arrays]:
        meta, arrays, listed = cores.write(self.density)
        if self.information is not None:
            arrays["information"] = self.information[np.ix_(listed, listed)]
        return {**meta, **self.codebook.to_meta(listed), "training": self.training}, arrays

    @classmethod
    def from_parts(cls, meta: Mapping[str, Any], arrays: cores.Arrays) -> Self:
        codebook, listed = Codebook.from_meta(meta)
        mixture = cores.read(meta, arrays, listed, [len(labels) for labels in meta["categories"]])
        back = np.argsort(listed)
        information = arrays["information"][np.ix_(back, back)] if "information" in arrays else None
        return cls(mixture, codebook, meta.get("training", {}), information)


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
