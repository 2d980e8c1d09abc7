"""From features to classes, confidence and strangeness: a few small float32 matrix products."""

import math
from dataclasses import dataclass

import numpy as np

from edge.frame import Array
from edge.jit import inlined, kernel


@dataclass(frozen=True)
class Head:
    weights: Array  # (classes, features); the whole ridge ensemble and its calibration, as one linear map
    size_weights: Array  # (classes, sizes), for the logarithms of a part's sizes
    bias: Array  # (classes,)
    whitening: Array  # (early, early), lower triangular, for the first of the features
    centres: Array  # (classes, early), whitened
    radii: Array  # (classes,); further than this from its class's centre, a part is unknown
    size_limits: Array  # (classes, 2, sizes); the lowest sizes, then the highest

    def judge(self, features: Array, sizes: Array) -> list[tuple[int, float, float]]:
        """Each part's class, its confidence, and its strangeness, where 1 is the most that is still familiar."""
        linear = self.weights, self.size_weights, self.bias
        verdicts = _judge(features, sizes, *linear, self.whitening, self.centres, self.radii, self.size_limits)
        return [(int(best), confidence, strangeness) for best, confidence, strangeness in verdicts.tolist()]


@kernel
def _judge(
    features: Array, sizes: Array, weights: Array, size_weights: Array, bias: Array,
    whitening: Array, centres: Array, radii: Array, size_limits: Array,
) -> Array:  # fmt: skip
    """Compiled, because for one part the same in NumPy takes as long as locating it."""
    verdicts, scores = np.empty((len(features), 3)), np.empty(len(bias))
    for part in range(len(features)):
        best = 0
        for label in range(len(bias)):
            scores[label] = _dot(weights[label], features[part]) + _dot(size_weights[label], sizes[part]) + bias[label]
            best = label if scores[label] > scores[best] else best
        total = squares = 0.0
        for score in scores:
            total += math.exp(score - scores[best])
        for axis in range(len(whitening)):
            squares += (_dot(whitening[axis, : axis + 1], features[part]) - centres[best, axis]) ** 2
        for size in range(sizes.shape[1]):
            if not size_limits[best, 0, size] <= sizes[part, size] <= size_limits[best, 1, size]:
                squares += math.inf
        verdicts[part, 0], verdicts[part, 1], verdicts[part, 2] = best, 1 / total, math.sqrt(squares) / radii[best]
    return verdicts


@inlined
def _dot(weights: Array, values: Array) -> float:
    total = np.float32(0)
    for index in range(len(weights)):
        total += weights[index] * values[index]
    return float(total)
