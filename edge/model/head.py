"""From features to classes, confidence and strangeness: a few small float32 matrix products."""

from dataclasses import dataclass

import numpy as np

from edge.frame import Array


@dataclass(frozen=True)
class Head:
    weights: Array  # (classes, features); the whole ridge ensemble and its calibration, as one linear map
    size_weights: Array  # (classes, 2), for the logarithms of a part's length and width
    bias: Array  # (classes,)
    whitening: Array  # (early, early), for the first of the features
    centres: Array  # (classes, early), whitened
    radii: Array  # (classes,); further than this from its class's centre, a part is unknown
    size_limits: Array  # (classes, 2, 2); the lowest sizes, then the highest

    def scores(self, features: Array, sizes: Array) -> Array:
        """Logits (parts, classes)."""
        scores: Array = features @ self.weights.T + sizes @ self.size_weights.T + self.bias
        return scores

    def strangeness(self, features: Array, sizes: Array, classes: Array) -> Array:
        """The Mahalanobis distance from each part to its class, where 1 is the most that is still familiar."""
        offsets = features[:, : len(self.whitening)] @ self.whitening - self.centres[classes]
        limits = self.size_limits[classes]
        fits = ((limits[:, 0] <= sizes) & (sizes <= limits[:, 1])).all(axis=1)
        return np.where(fits, np.sqrt((offsets * offsets).sum(axis=1)) / self.radii[classes], np.inf)


def softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Array = powers / powers.sum(axis=1, keepdims=True)
    return shares
