"""The table of kinds: what `kind:` in experiments.yaml may say."""

from tnexp.experiments.base import Experiment
from tnexp.experiments.born_images import BornImages
from tnexp.experiments.compression import Compression
from tnexp.experiments.density_benchmark import DensityBenchmark
from tnexp.experiments.holdout import Holdout
from tnexp.experiments.image_classifier import ImageClassifier
from tnexp.experiments.likelihood import Likelihood
from tnexp.experiments.separations import Separations

KINDS: dict[str, type[Experiment]] = {
    "likelihood": Likelihood,
    "compression": Compression,
    "holdout": Holdout,
    "density_benchmark": DensityBenchmark,
    "separations": Separations,
    "born_images": BornImages,
    "image_classifier": ImageClassifier,
}
