"""The scikit-learn faces of the trees and the string-bond states.

Those that classify stop on validation rows, and keep a linear model if that does as well there.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from tnexp.api.supervised import Classifier, Numeric
from tnexp.errors import InputError, require_from, require_share, unknown
from tnexp.limits import require_memory
from tnexp.supervised import coarse, strings, tree
from tnexp.supervised.descent import Network, Variation, descend, steps_for
from tnexp.supervised.features import Features, Shape, shape_of
from tnexp.supervised.halves import Halves, woken
from tnexp.supervised.stored import NetworkClassifier
from tnexp.supervised.validation import Choice, Linear, chosen, coded


def _require_room(entries: float, rank: int) -> None:
    """Training holds about ten copies of the parameters, in single precision."""
    require_memory(40 * entries, f"a network of rank {rank:,}", "choose a lower rank")


class _OnImages(Classifier):
    image_shape: Any
    noise: float
    shift: int
    mirror: bool

    def _prepared(self, X: np.ndarray, centred: bool) -> tuple[Features, Shape, Variation]:
        require_from(0, noise=self.noise)
        require_from(0, whole=True, shift=self.shift)
        features, shape = Features.of(X, centred=centred), shape_of(X.shape[1], self.image_shape)
        mean = features.mean.astype(np.float32)
        return features, shape, Variation(self.noise, self.shift, bool(self.mirror), shape, mean)


class TreeClassifier(_OnImages):
    """A trained binary tree of low-rank tensors, whose bonds are cut to what the data uses.

    Parameters
    ----------
    rank : the largest bond size.
    image_shape : (height, width). None is a square if the features fill one, and else one row.
    epochs : the most passes over the rows. None chooses.
    cutoff : the share of its messages' variation that a bond may lose.
    dropout : the share of a large bond's entries that training leaves out.
    noise : the standard deviation of the noise that training adds to the scaled features.
    shift, mirror : training moves each image by up to so many pixels, and mirrors half of them.
    random_state : seeds the fit.

    Attributes
    ----------
    bonds_ : for each layer, the size of the bond above each node; empty for a linear model.
    """

    NAME = "tree_classifier"

    def __init__(
        self, rank: int = 32, *, image_shape: Any = None, epochs: int | None = None,
        cutoff: float = 0.01, dropout: float = 0.02, noise: float = 0.15, shift: int = 0,
        mirror: bool = False, random_state: Any = 0,
    ) -> None:  # fmt: skip
        self.rank, self.image_shape, self.epochs, self.cutoff = rank, image_shape, epochs, cutoff
        self.noise, self.shift, self.mirror, self.random_state = noise, shift, mirror, random_state
        self.dropout = dropout

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> NetworkClassifier:
        require_from(2, whole=True, rank=self.rank)
        require_share(cutoff=self.cutoff, dropout=self.dropout)
        _require_room(20 * X.shape[1] * min(self.rank, X.shape[1]), self.rank)
        (classes, labels), (features, shape, vary) = coded(X, y), self._prepared(X, True)

        def course(u: np.ndarray, labels: np.ndarray) -> Iterator[Network]:
            start = tree.Tree.start(shape, int(self.rank), len(classes), float(self.dropout), rng)
            steps = steps_for(len(u), self.epochs, 1000)
            some = vary(u[rng.integers(len(u), size=1000)], rng)
            return tree.trained(start, u, labels, steps, vary, self.cutoff, some, rng)

        return self._stored(chosen(course, features(X), labels, rng), features, classes)

    @property
    def bonds_(self) -> list[list[int]]:
        return getattr(self.fitted_.network, "bonds", [])


class StringBondClassifier(_OnImages):
    """Several chains that snake through an image. A class's score is the product of their outputs.

    Parameters
    ----------
    rank : each chain's bond size.
    front : "pixels" with a learnt feature map; "plaquettes", which add a tensor on each overlapping
        2 × 2 patch; or "convolution", one layer of 5 × 5 filters with ReLU and 2 × 2 pooling.
    channels : the outputs of a plaquette, or the number of filters.
    strings : the number of chains.
    dropout : the share of the front's outputs that training leaves out.
    image_shape, epochs, noise, shift, mirror, random_state : as in `TreeClassifier`.

    Attributes
    ----------
    feature_map_ : t at evenly spaced grey levels, where a pixel is the vector (1 - t, t).
    """

    NAME = "string_bond"

    def __init__(
        self, rank: int = 10, *, front: str = strings.PIXELS, channels: int = 4, strings: int = 4,
        dropout: float = 0.0, image_shape: Any = None, epochs: int | None = None,
        noise: float = 0.1, shift: int = 0, mirror: bool = False, random_state: Any = 0,
    ) -> None:  # fmt: skip
        self.rank, self.front, self.channels, self.strings = rank, front, channels, strings
        self.dropout = dropout
        self.image_shape = image_shape
        self.epochs = epochs
        self.noise = noise
        self.shift, self.mirror, self.random_state = shift, mirror, random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> NetworkClassifier:
        if self.front not in strings.FRONTS:
            raise unknown("front", self.front, strings.FRONTS)
        require_from(1, whole=True, rank=self.rank, channels=self.channels, strings=self.strings)
        require_share(dropout=self.dropout)
        _require_room(self.strings * X.shape[1] * (1 + self.channels) * self.rank**2, self.rank)
        (classes, labels), (features, shape, vary) = coded(X, y), self._prepared(X, False)
        if self.front != strings.PIXELS and min(shape) < 2:
            raise InputError(f"the front {self.front!r} needs an image; give its image_shape")
        sizes = int(self.strings), int(self.rank), int(self.channels), len(classes)

        def start() -> Network:
            return strings.Strings.start(shape, self.front, *sizes, float(self.dropout), rng)

        return self._stored(
            _descended(start, features(X), labels, self.epochs, vary, rng), features, classes
        )

    @property
    def feature_map_(self) -> np.ndarray:
        network = self.fitted_.network
        if getattr(network, "front", strings.CONVOLUTION) == strings.CONVOLUTION:
            raise AttributeError("feature_map_: a convolution or a linear model learns none")
        table = network.params[3 * network.strings]
        return np.asarray((table - table[0]) / (table[-1] - table[0]), float)


def _descended(
    start: Callable[[], Network], u: np.ndarray, labels: np.ndarray, epochs: int | None,
    vary: Variation, rng: np.random.Generator,
) -> Choice:  # fmt: skip
    def course(u: np.ndarray, labels: np.ndarray) -> Iterator[Network]:
        return descend(start(), u, labels, steps_for(len(u), epochs), vary, rng)

    return chosen(course, u, labels, rng)


class TreeFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Numeric):
    """Coarse-grains features, pair by pair, onto the principal axes of their outer products.

    It returns the remaining sites' vectors, one after another and padded with zeros to one length.

    Parameters
    ----------
    rank : the largest size of a site.
    layers : how many times to halve the number of sites. None leaves two.
    cutoff : the share of a pair's variation that may be lost.
    prior : the share of each covariance that comes from a linear classifier. It needs `y`.
    image_shape, random_state : as in `TreeClassifier`.

    Attributes
    ----------
    n_sites_ : how many sites remain.
    bonds_ : for each layer, the size of each site.
    """

    NAME = "tree_features"

    def __init__(
        self, rank: int = 64, *, layers: int | None = None, cutoff: float = 1e-3,
        prior: float = 0.0, image_shape: Any = None, random_state: Any = 0,
    ) -> None:  # fmt: skip
        self.rank, self.layers, self.cutoff, self.prior = rank, layers, cutoff, prior
        self.image_shape, self.random_state = image_shape, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.prior and y is None:
            raise InputError("a prior comes from a classifier, so it needs y")
        return self._fitted(
            *validate_data(self, X, y) if self.prior else (validate_data(self, X), None)
        )

    def _fit(self, X: np.ndarray, y: Any, rng: np.random.Generator) -> NetworkClassifier:
        require_from(1, whole=True, rank=self.rank)
        require_from(0, whole=True, layers=self.layers or 0)
        require_share(cutoff=self.cutoff, prior=self.prior)
        _require_room((8 + X.shape[1] / self.rank) * self.rank**3 / 4 + 1e4 * X.shape[1], self.rank)
        features, shape, weights = Features.of(X), shape_of(X.shape[1], self.image_shape), None
        u = features(X)
        if self.prior:
            classes, labels = coded(X, y)
            weights = Linear.logistic(u, labels, len(classes)).params[0]
        network = coarse.Coarse.fit(
            u, shape, self.layers, int(self.rank), self.cutoff, weights, self.prior, rng
        )
        return self._stored(Choice(network, 1.0, "exact"), features, np.empty(0))

    def _adopt(self, fitted: NetworkClassifier) -> Self:
        self.bonds_ = fitted.network.bonds
        self._n_features_out = fitted.scores(fitted.features.low[None]).size
        self.n_sites_ = len(self.bonds_[-1]) if self.bonds_ else len(fitted.features.low)
        return super()._adopt(fitted)

    def transform(self, X: Any) -> np.ndarray:
        return self._scores(X)


class TopClassifier(Classifier):
    """What goes above `TreeFeatures`: one tensor on two sites, or an MPS on more.

    Parameters
    ----------
    sites : the features are so many vectors of one length; see `TreeFeatures.n_sites_`.
    rank : the bond size of an MPS.
    epochs, noise, random_state : as in `TreeClassifier`.
    """

    NAME = "top_classifier"

    def __init__(
        self, sites: int = 2, rank: int = 24, *, epochs: int | None = None, noise: float = 0.03,
        random_state: Any = 0,
    ) -> None:  # fmt: skip
        self.sites, self.rank, self.epochs, self.noise = sites, rank, epochs, noise
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> NetworkClassifier:
        require_from(2, whole=True, sites=self.sites, rank=self.rank)
        require_from(0, noise=self.noise)
        (classes, labels), features = coded(X, y), Features.of(X)
        width = math.ceil(X.shape[1] / self.sites)
        if self.sites > 2 and X.shape[1] % self.sites:
            raise InputError(
                f"{X.shape[1]:,} features are not {self.sites:,} vectors of one length"
            )
        _require_room(
            width**2 * len(classes) if self.sites == 2 else X.shape[1] * self.rank**2, self.rank
        )
        u = features(X)

        def start() -> Network:
            if self.sites == 2:
                return coarse.Top(
                    [np.zeros((1 + width, len(classes), 1 + X.shape[1] // 2), np.float32)]
                )
            noise = rng.normal(0, 0.1, (X.shape[1], len(classes)))
            return Halves(
                woken(Halves.of_linear(noise, noise[0], int(self.rank), width).params, rng)
            )

        return self._stored(
            _descended(start, u, labels, self.epochs, Variation(self.noise), rng), features, classes
        )
