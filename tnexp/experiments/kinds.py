"""The table of kinds: what `kind:` in experiments.yaml may say."""

from tnexp.experiments.base import Experiment
from tnexp.experiments.born_images.experiment import BornImages
from tnexp.experiments.circuit_born.experiment import CircuitBorn
from tnexp.experiments.circuits.experiment import CircuitClassifiers
from tnexp.experiments.classifiers.experiment import Classifiers
from tnexp.experiments.compression.experiment import Compression
from tnexp.experiments.correlation.experiment import CorrelationLength
from tnexp.experiments.density_benchmark.experiment import DensityBenchmark
from tnexp.experiments.holdout.experiment import Holdout
from tnexp.experiments.image_classifier.experiment import ImageClassifier
from tnexp.experiments.likelihood.experiment import Likelihood
from tnexp.experiments.separations.experiment import Separations
from tnexp.experiments.seq2seq.experiment import SequenceToSequence
from tnexp.experiments.tomita.experiment import Tomita

KINDS: dict[str, type[Experiment]] = {
    "likelihood": Likelihood,
    "compression": Compression,
    "holdout": Holdout,
    "density_benchmark": DensityBenchmark,
    "separations": Separations,
    "born_images": BornImages,
    "image_classifier": ImageClassifier,
    "correlation_length": CorrelationLength,
    "tomita": Tomita,
    "seq2seq": SequenceToSequence,
    "classifiers": Classifiers,
    "circuit_classifier": CircuitClassifiers,
    "circuit_born": CircuitBorn,
}
