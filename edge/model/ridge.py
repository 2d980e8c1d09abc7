"""An ensemble of ridge regressions, one for each group of layers, in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.frame import Array
from edge.model.examples import FOLDS, Examples

_PENALTIES = (1e-5, 1e-4, 1e-3)  # for each feature of a member; the features are standardised
_SHARPNESS = (1, 4, 16)  # a member's weight is its held-out distance to the power of minus one of these
_SIZE_EMPHASIS = 100  # two sizes would drown among a thousand features, so their penalty is this much less
_SIZE_GAIN = 0.85  # sizes tie a model to one camera height, so they must cut the error to this share
_CHUNK = 4096


@dataclass(frozen=True)
class Fit:
    weights: Array  # (features + 2 sizes + 1, classes)
    held_out: Array  # (pictures, classes): each original's scores, from the folds that did not see it
    uses_sizes: bool


def fit_ridge(examples: Examples, layers: Sequence[int], classes: int) -> Fit:
    ends = np.cumsum(layers)
    members = [_Member(examples, slice(end - width, end), classes) for width, end in zip(layers, ends, strict=True)]
    blind, sized = (_ensemble(members, with_sizes, ends[-1]) for with_sizes in (False, True))
    distance = members[0].distance
    return sized if distance(sized.held_out) ** 2 < _SIZE_GAIN * distance(blind.held_out) ** 2 else blind


def _ensemble(members: Sequence["_Member"], with_sizes: bool, width: int) -> Fit:
    held_out = np.array(
        [member.held_out(member.penalty, with_sizes) if with_sizes else member.blind for member in members]
    )
    distances = np.array([members[0].distance(scores) for scores in held_out]) + 1e-9
    choices = [(distances.min() / distances) ** power for power in _SHARPNESS]
    shares = min(
        (choice / choice.sum() for choice in choices), key=lambda s: members[0].distance(np.tensordot(s, held_out, 1))
    )
    weights = np.zeros((width + 3, held_out.shape[2]))
    for member, share in zip(members, shares, strict=True):
        weights[np.r_[member.columns, width : width + 3]] += share * member.weights(with_sizes)
    return Fit(weights, np.tensordot(shares, held_out, 1), with_sizes)


class _Member:
    """Keeps each fold's normal equations, so that leaving a fold out is a subtraction."""

    def __init__(self, examples: Examples, columns: slice, classes: int) -> None:
        self.columns = columns
        features = examples.features[:, columns]
        self._mean = np.r_[features.mean(axis=0), examples.sizes.mean(axis=0), 0]
        self._scale = np.r_[spread(features), examples.sizes.std(axis=0) + 0.01, 1]

        def design(rows: Array) -> Array:
            raw = np.column_stack([features[rows], examples.sizes[rows], np.ones(len(rows), np.float32)])
            return np.asarray((raw - self._mean) / self._scale, np.float32)

        # Every class counts the same, however few pictures it has.
        importance = (1 / classes / np.bincount(examples.classes)[examples.classes]).astype(np.float32)
        targets = np.eye(classes, dtype=np.float32)[examples.classes]
        folds, width = examples.folds(), len(self._mean)
        self._grams, self._moments = np.zeros((FOLDS, width, width)), np.zeros((FOLDS, width, classes))
        for fold in range(FOLDS):
            rows = np.flatnonzero(folds == fold)
            for chunk in np.array_split(rows, len(rows) // _CHUNK + 1):
                root = np.sqrt(importance[chunk])[:, None]
                weighted = design(chunk) * root
                self._grams[fold] += weighted.T @ weighted
                self._moments[fold] += weighted.T @ (targets[chunk] * root)
        self._gram, self._moment = self._grams.sum(axis=0), self._moments.sum(axis=0)
        originals = examples.originals
        self._design, self._folds = design(originals), folds[originals]
        self._targets, self._importance = targets[originals], importance[originals] / importance[originals].sum()
        trials = {penalty * width: self.held_out(penalty * width, False) for penalty in _PENALTIES}
        self.penalty, self.blind = min(trials.items(), key=lambda trial: self.distance(trial[1]))

    def distance(self, scores: Array) -> float:
        """From the true labels."""
        return float(np.sqrt(self._importance @ ((scores - self._targets) ** 2).sum(axis=1)))

    def held_out(self, penalty: float, with_sizes: bool) -> Array:
        scores = np.empty(self._targets.shape)
        for fold in np.unique(self._folds):
            weights = _solve(self._gram - self._grams[fold], self._moment - self._moments[fold], penalty, with_sizes)
            scores[self._folds == fold] = self._design[self._folds == fold] @ weights
        return scores

    def weights(self, with_sizes: bool) -> Array:
        """Fitted on every fold, for features as the network gives them."""
        weights: Array = _solve(self._gram, self._moment, self.penalty, with_sizes) / self._scale[:, None]
        weights[-1] -= self._mean @ weights
        return weights


def _solve(gram: Array, moment: Array, penalty: float, with_sizes: bool) -> Array:
    for_sizes = penalty / _SIZE_EMPHASIS if with_sizes else 1e30
    return np.linalg.solve(gram + np.diag(np.r_[np.full(len(gram) - 3, penalty), for_sizes, for_sizes, 1e-9]), moment)


def spread(features: Array) -> Array:
    """Each feature's standard deviation, with a floor: one that barely moved in training may on the line."""
    deviations = features.std(axis=0)
    return np.asarray(deviations + 0.1 * deviations.mean() + 1e-6)
