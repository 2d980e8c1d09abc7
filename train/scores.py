"""Statistics of held-out verdicts."""

import math

import numpy as np

from edge.frame import Array
from edge.model.fit import HeldOut
from edge.model.ridge import importance

_Z = 1.96


def interval(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval."""
    if not count:
        return 0.0, 1.0
    middle = share + _Z**2 / (2 * count)
    reach = _Z * math.sqrt(max(0, share * (1 - share)) / count + _Z**2 / (4 * count**2))
    return max(0, (middle - reach) / (1 + _Z**2 / count)), min(1, (middle + reach) / (1 + _Z**2 / count))


def balanced_accuracy(held_out: HeldOut) -> float:
    """Every class counts the same."""
    return float(importance(held_out.truth) @ (held_out.predicted == held_out.truth))


def true_chances(held_out: HeldOut) -> Array:
    return held_out.chances[np.arange(len(held_out.truth)), held_out.truth]


def suspects(held_out: HeldOut) -> Array:
    """Which pictures are probably mislabelled: those more surely of another class than most of its own pictures."""
    own, classes = true_chances(held_out), held_out.chances.shape[1]
    usual = np.array([own[held_out.truth == label].mean() for label in range(classes)])
    guessed = held_out.predicted
    return np.asarray((guessed != held_out.truth) & (held_out.chances.max(axis=1) >= np.maximum(usual[guessed], 0.6)))


def trade_off(held_out: HeldOut, good: int, thresholds: Array) -> tuple[Array, Array]:
    """The shares of good parts lost and of bad parts passed, if a part must be called good with this confidence."""
    passed = (held_out.predicted == good) & (held_out.chances[:, good] >= thresholds[:, None])
    return 1 - passed[:, held_out.truth == good].mean(axis=1), passed[:, held_out.truth != good].mean(axis=1)
