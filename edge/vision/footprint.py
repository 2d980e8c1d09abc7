"""A part's length and width, from its outlines on the belt."""

import math

import cv2
import numpy as np

from edge.frame import Array
from edge.jit import kernel

_ELONGATED, _BOXY = 1.06, 0.9


def extent(one: Array, other: Array) -> tuple[float, float] | None:
    """Of what two outlines share: a side wall that only one camera sees can only widen that camera's outline."""
    hull = shared(cv2.convexHull(one)[:, 0], cv2.convexHull(other)[:, 0])
    return sides(hull) if len(hull) >= 3 else None


def sides(hull: Array) -> tuple[float, float]:
    """A convex outline's length and width."""
    x, y = long_axis(hull).tolist()
    lengths = np.ptp(np.array([[x, y], [-y, x]]) @ hull.T, axis=1).tolist()
    return max(lengths), min(lengths)


def long_axis(hull: Array) -> Array:
    """A long part's own axis: the smallest rectangle around a screw or an egg leans. Otherwise that rectangle's."""
    moments, (_, (along, across), degrees) = cv2.moments(hull), cv2.minAreaRect(hull)
    skew, stretch, spread = 2 * moments["mu11"], moments["mu20"] - moments["mu02"], moments["mu20"] + moments["mu02"]
    swing, angle = math.hypot(skew, stretch), math.radians(degrees + 90 * (across > along))
    if spread + swing > _ELONGATED**2 * (spread - swing) and moments["m00"] < _BOXY * along * across:
        angle = math.atan2(skew, stretch) / 2
    return np.array([math.cos(angle), math.sin(angle)])


@kernel
def shared(hull: Array, other: Array) -> Array:
    """One hull, cut by each edge of the other. OpenCV's own routine fails on one in a thousand that nearly coincide."""
    points, kept = np.empty((2 * (len(hull) + len(other)), 2), np.float32), hull.copy()
    for edge in range(len(other)):
        x, y, count = other[edge - 1, 0], other[edge - 1, 1], 0
        along_x, along_y = other[edge, 0] - x, other[edge, 1] - y
        for index in range(len(kept)):
            start, end = kept[index - 1], kept[index]
            before = along_x * (start[1] - y) - along_y * (start[0] - x)
            after = along_x * (end[1] - y) - along_y * (end[0] - x)
            for share, wanted in (
                (before / (before - after), (before < 0) != (after < 0)),
                (np.float32(1), after >= 0),
            ):
                if wanted and count < len(points):
                    points[count, 0] = start[0] + share * (end[0] - start[0])
                    points[count, 1] = start[1] + share * (end[1] - start[1])
                    count += 1
        kept = points[:count].copy()
    return kept
