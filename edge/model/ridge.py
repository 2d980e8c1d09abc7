"""An ensemble of ridge regressions, one for each group of layers, in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.frame import Array
from edge.model.examples import FOLDS, Examples

_PENALTIES = (1e-5, 1e-4, 1e-3)  # for each feature of a member; the features are standardised
_SHARPNESS = (1, 4, 16)  # a member's weight is its held-out distance to the power of minus one of these
_CHUNK = 4096


@dataclass(frozen=True)
class Linear:
    weights: Array  # (classes, features)
    bias: Array
    held_out: Array  # (pictures, classes): each original's scores, from the folds that did not see it


def fit_ridge(examples: Examples, layers: Sequence[int], classes: int, folds: Array) -> Linear:
    groups = np.split(examples.features, np.cumsum(layers)[:-1], 1)
    members = [_fit_member(features, examples, classes, folds) for features in groups]
    held_out = np.array([member.held_out for member in members])
    distances = np.array([_distance(scores, examples) for scores in held_out]) + 1e-9
    choices = [(distances.min() / distances) ** power for power in _SHARPNESS]
    shares = min(
        (choice / choice.sum() for choice in choices),
        key=lambda shares: _distance(np.tensordot(shares, held_out, 1), examples),
    )
    weights = np.hstack([share * member.weights for share, member in zip(shares, members, strict=True)])
    return Linear(weights, shares @ [member.bias for member in members], np.tensordot(shares, held_out, 1))


def _fit_member(features: Array, examples: Examples, classes: int, folds: Array) -> Linear:
    """Each fold's normal equations are summed once, so that leaving a fold out is a subtraction."""
    mean, scale, width = features.mean(axis=0), spread(features), features.shape[1]

    def design(rows: Array) -> Array:
        return np.column_stack([(features[rows] - mean) / scale, np.ones(len(rows), np.float32)])

    def solve(gram: Array, moment: Array, penalty: float) -> Array:
        return np.linalg.solve(gram + np.diag(np.r_[np.full(width, penalty * width), 1e-9]), moment)

    roots, targets = (
        np.sqrt(importance(examples.classes)).astype(np.float32)[:, None],
        np.eye(classes, dtype=np.float32),
    )
    originals = examples.originals
    grams, moments = np.zeros((FOLDS, width + 1, width + 1)), np.zeros((FOLDS, width + 1, classes))
    for fold in range(FOLDS):
        rows = np.flatnonzero(folds == fold)
        for chunk in np.array_split(rows, len(rows) // _CHUNK + 1):
            weighted = design(chunk) * roots[chunk]
            grams[fold] += weighted.T @ weighted
            moments[fold] += weighted.T @ (targets[examples.classes[chunk]] * roots[chunk])
    gram, moment = grams.sum(axis=0), moments.sum(axis=0)
    trials = {penalty: np.empty((len(originals), classes)) for penalty in _PENALTIES}
    for fold in np.unique(folds):
        out = folds[originals] == fold
        for penalty, scores in trials.items():
            scores[out] = design(originals[out]) @ solve(gram - grams[fold], moment - moments[fold], penalty)
    best = min(trials, key=lambda penalty: _distance(trials[penalty], examples))
    solution = solve(gram, moment, best)
    weights = solution[:-1].T / scale
    return Linear(weights, solution[-1] - weights @ mean, trials[best])


def _distance(scores: Array, examples: Examples) -> float:
    """From the originals' true labels."""
    truth = examples.classes[examples.originals]
    return float(np.sqrt(importance(truth) @ ((scores - np.eye(scores.shape[1])[truth]) ** 2).sum(axis=1)))


def importance(labels: Array) -> Array:
    """Weights that sum to 1, with which every class counts the same, however few pictures it has."""
    weights = 1 / np.bincount(labels)[labels]
    return np.asarray(weights / weights.sum())


def spread(features: Array) -> Array:
    """Each feature's standard deviation, with a floor: one that barely moved in training may on the line."""
    deviations = features.std(axis=0)
    return np.asarray(deviations + 0.1 * deviations.mean() + 1e-6)
