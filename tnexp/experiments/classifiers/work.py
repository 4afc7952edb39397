"""Fitting each kind of classifier to images, and what its figure needs to know of it."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import tnexp
from tnexp.api import model_file
from tnexp.experiments.image_classifier.work import pooled
from tnexp.runner.cells import Outcome

# Training errors are measured on this many images, and this many test images are drawn.
_MEASURED, _DRAWN = 5000, 600


class Task(NamedTuple):
    """Pixels from 0 to 1 as (image, pixel), and their labels."""

    x: np.ndarray
    y: np.ndarray
    shape: tuple[int, int]
    seed: int


class Fitted(NamedTuple):
    predict: Callable[[np.ndarray], np.ndarray]
    n_params: int
    estimator: Any = None


def _linear(task: Task, **settings: Any) -> Fitted:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(**settings).fit(task.x, task.y)
    return Fitted(model.predict, model.coef_.size + model.intercept_.size)


def _kernel(task: Task, **settings: Any) -> Fitted:
    """An SVM with a Gaussian kernel. Its parameters are its support vectors and their weights."""
    from sklearn.svm import SVC

    model = SVC(cache_size=2000, **settings).fit(task.x, task.y)
    return Fitted(model.predict, model.support_vectors_.size + model.dual_coef_.size)


def _own(name: str, shaped: bool = True) -> Callable[..., Fitted]:
    def fit(task: Task, **settings: Any) -> Fitted:
        settings |= {"image_shape": task.shape} if shaped else {}
        model = getattr(tnexp, name)(random_state=task.seed, **settings).fit(task.x, task.y)
        return Fitted(model.predict, model.n_params_, model)

    return fit


def _tree_features(task: Task, top: Mapping[str, Any], **settings: Any) -> Fitted:
    features = tnexp.TreeFeatures(image_shape=task.shape, random_state=task.seed, **settings)
    coarse = features.fit_transform(task.x, task.y)
    above = tnexp.TopClassifier(features.n_sites_, random_state=task.seed, **top).fit(
        coarse, task.y
    )
    return Fitted(
        lambda x: above.predict(features.transform(x)),
        features.n_params_ + above.n_params_,
        features,
    )


def _perceptron(task: Task, **settings: Any) -> Fitted:
    from tnexp.experiments.classifiers.perceptron import fit

    return Fitted(*fit(*task, **settings))


MODELS: dict[str, Callable[..., Fitted]] = {
    "linear": _linear,
    "kernel": _kernel,
    "mps": _own("MPSClassifier", shaped=False),
    "tree_features": _tree_features,
    "tree": _own("TreeClassifier"),
    "string_bond": _own("StringBondClassifier"),
    "perceptron": _perceptron,
}


def _embedded(model: Any, x: np.ndarray) -> list[float]:
    """(layer, image, 2), flattened: t-SNE of the pixels, and of a few layers' messages."""
    from sklearn.manifold import TSNE

    layers = [u := model.fitted_.features(x)]
    layers += [out.reshape(-1, len(x)).T for out, *_ in model.fitted_.network.layers(u)]
    some = (layers[k] for k in drawn_layers(len(layers) - 1))
    return (
        np.ravel(
            [
                TSNE(perplexity=min(30, len(x) // 4), random_state=0).fit_transform(each)
                for each in some
            ]
        )
        .round(2)
        .tolist()
    )


def drawn_layers(count: int) -> list[int]:
    return sorted({0, count // 2, max(0, count - 2), count})


def classify(
    arrays: Sequence[np.ndarray], model: str, pool: int, settings: Mapping[str, Any],
    _parents: Sequence[bytes], rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    train, test = (pooled(arrays[k], pool) / 255 for k in (0, 2))
    height, width = arrays[0].shape[1:]
    task = Task(train, arrays[1], (height // pool, width // pool), int(rng.integers(2**31)))
    start = time.process_time()
    predict, n_params, estimator = MODELS[model](task, **settings)
    row: dict[str, Any] = {
        "fit_seconds": time.process_time() - start,
        "train_error": float(np.mean(predict(train[:_MEASURED]) != arrays[1][:_MEASURED])),
        "test_error": float(np.mean(predict(test) != arrays[3])),
        "n_params": int(n_params),
    }
    if model in ("tree", "tree_features") and estimator.bonds_:
        row["bonds"] = [float(np.mean(layer)) for layer in estimator.bonds_]
        if model == "tree":
            row |= {
                "embedding": _embedded(estimator, test[:_DRAWN]),
                "labels": arrays[3][:_DRAWN].tolist(),
            }
    if hasattr(estimator, "feature_map_"):
        row["feature_map"] = estimator.feature_map_.tolist()
    whole = estimator is not None and model != "tree_features"
    return Outcome(row, model_file.dump(estimator.fitted_) if whole else b"", whole)
