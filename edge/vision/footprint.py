"""A part's length and width, from its outlines on the belt."""

import math

import cv2
import numpy as np

from edge.frame import Array
from edge.jit import kernel

_ELONGATED, _LEAN_DEGREES = 1.25, 2


def extent(one: Array, other: Array) -> tuple[float, float] | None:
    """Of what two outlines share: a side wall that only one camera sees can only widen that camera's outline.

    Along and across a long part's own axis; otherwise the sides of the smallest rectangle around it.
    """
    outline = shared(cv2.convexHull(one)[:, 0], cv2.convexHull(other)[:, 0])
    if len(outline) < 3:
        return None
    _, sides, degrees = cv2.minAreaRect(outline)
    moments = cv2.moments(outline)
    angle = math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
    # The smallest rectangle around a screw leans, from its head to its tip.
    if max(sides) > _ELONGATED * min(sides) and abs((math.degrees(angle) - degrees + 45) % 90 - 45) > _LEAN_DEGREES:
        turned = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]) @ outline.T
        sides = np.ptp(turned, axis=1).tolist()
    return max(sides), min(sides)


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
