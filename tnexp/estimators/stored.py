"""Opening a model file of any kind."""

from pathlib import Path

from tnexp.data.codebook import Codebook
from tnexp.estimators.network import NETWORKS, Network
from tnexp.models import classifier
from tnexp.models.archive import model_name
from tnexp.models.chain import Chain
from tnexp.models.labelled import LabelledChain

_LABELS_SHOWN = 12


def load_scorer(path: Path) -> tuple[Chain | Network, Codebook]:
    """The file's chain or network, both of which have `log_prob`, and its labels."""
    if model_name(path) in NETWORKS:
        return Network.load(path)
    fitted = LabelledChain.load(path)
    return fitted.chain, fitted.codebook


def describe(path: Path) -> list[str]:
    """What `tnexp info` prints."""
    if (name := model_name(path)) == classifier.NAME:
        chain = classifier.ChainClassifier.load(path)
        facts = {"model": name, "features": len(chain.cores), **chain.training["options"]}
        facts |= {
            "classes": " | ".join(map(str, chain.classes)),
            "bonds": " ".join(map(str, chain.bonds)),
        }
        return [f"{key}: {value}" for key, value in facts.items()]
    if name in NETWORKS:
        network, codebook = Network.load(path)
        lines = [
            f"model: {name}",
            f"parameters: {network.n_params:,}",
            "columns, with their parents:",
        ]
        for child, family in zip(codebook.names, network.parents, strict=True):
            lines.append(f"  {child}: {', '.join(codebook.names[k] for k in family) or '-'}")
        return lines
    fitted = LabelledChain.load(path)
    lines = [*fitted.report(), f"bonds: {' '.join(map(str, fitted.chain.bonds))}"]
    if marks := fitted.codebook.missing:
        lines.append(f"missing-value marks: {', '.join(marks)}")
    lines.append("columns in chain order, with their labels:")
    for column in fitted.codebook.columns:
        more = len(column.labels) - _LABELS_SHOWN
        labels = " | ".join(column.labels[:_LABELS_SHOWN])
        lines.append(f"  {column.name}: {labels}" + f" and {more} more" * (more > 0))
    return lines
