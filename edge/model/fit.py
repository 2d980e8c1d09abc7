"""Fit a head to labelled features. It takes NumPy alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.frame import Array
from edge.model.examples import Examples
from edge.model.head import Head
from edge.model.ridge import fit_ridge, spread

_MAX_EARLY = 512
_SHRINKAGE = 0.1
_QUANTILE = 0.99
_RADIUS_MARGIN = 1.15
_SIZE_MARGIN = 0.15


@dataclass(frozen=True)
class HeldOut:
    """How each picture fared with a head that had seen neither it nor its neighbours."""

    truth: Array
    predicted: Array
    confidence: Array


def fit_head(examples: Examples, layers: Sequence[int], classes: int) -> tuple[Head, HeldOut]:
    ridge = fit_ridge(examples, layers, classes)
    truth = examples.classes[examples.originals]
    sharpness = _calibrate(ridge.held_out, truth)
    weights = sharpness * ridge.weights.T
    early = examples.features[:, : min(layers[0], _MAX_EARLY)]
    whitening, centres = _whiten(early, examples.classes, classes)
    arrays = weights[:, :-3], weights[:, -3:-1], weights[:, -1], whitening, centres
    limits = _radii(early, examples, classes), _size_limits(examples, classes, ridge.uses_sizes)
    chances = softmax(sharpness * ridge.held_out)
    head = Head(*(np.ascontiguousarray(array, np.float32) for array in (*arrays, *limits)))
    return head, HeldOut(truth, chances.argmax(axis=1), chances.max(axis=1))


def softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Array = powers / powers.sum(axis=1, keepdims=True)
    return shares


def _calibrate(scores: Array, truth: Array) -> float:
    """The factor that makes scores the best logits. A set with no mistakes is taken to have had half of one."""
    classes, doubt = scores.shape[1], 1 / (len(truth) + 1)
    targets = np.eye(classes)[truth] * (1 - doubt) + doubt / classes
    return float(
        min(np.geomspace(1, 100, 60), key=lambda factor: -(targets * np.log(softmax(factor * scores) + 1e-12)).sum())
    )


def _whiten(early: Array, labels: Array, classes: int) -> tuple[Array, Array]:
    """The matrix that makes the scatter within classes round, and the classes' centres after it."""
    scale = spread(early)
    centres = np.array([early[labels == label].mean(axis=0) for label in range(classes)])
    scatter = (early - centres[labels]) / scale
    covariance = scatter.T @ scatter / len(early) + _SHRINKAGE * np.eye(len(scale))
    whitening = np.tril(np.linalg.inv(np.linalg.cholesky(covariance))) / scale
    return whitening, centres @ whitening.T


def _radii(early: Array, examples: Examples, classes: int) -> Array:
    """How far from its centre each class's held-out views lie."""
    folds, labels = examples.folds(), examples.classes
    distances = np.empty(len(labels))
    for fold in np.unique(folds):
        out = folds == fold
        whitening, centres = _whiten(early[~out], labels[~out], classes)
        distances[out] = np.linalg.norm(early[out] @ whitening.T - centres[labels[out]], axis=1)
    return np.asarray(
        _RADIUS_MARGIN * np.array([np.quantile(distances[labels == label], _QUANTILE) for label in range(classes)])
        + 1e-3
    )


def _size_limits(examples: Examples, classes: int, uses_sizes: bool) -> Array:
    """A linear head would be ever surer of a part ever further outside the sizes that it has seen."""
    margin = _SIZE_MARGIN if uses_sizes else np.inf
    sizes = [examples.sizes[examples.classes == label] for label in range(classes)]
    return np.array([(seen.min(axis=0) - margin, seen.max(axis=0) + margin) for seen in sizes])
