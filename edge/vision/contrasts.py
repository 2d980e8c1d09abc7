"""Ways to tell a part from what is around it, in a small square picture with the part in its middle."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from edge.frame import Array
from edge.vision.background import stand_out
from edge.vision.colour import OPPONENT

_TO_PLANES = (OPPONENT[:, ::-1] / [[math.sqrt(3)], [1], [1]]).astype(np.float32)
_SHADOW = 0.4  # of the belt's brightness; what is darker is no shadow
_PATTERN = 25  # grey levels between the darker and the lighter cells of the rim
_CRISP, _CRISP_BY_TINT = 0.3, 0.08  # a tint's outline may cross the part's shadow, where it is faint


class Contrast(NamedTuple):
    cells: Array
    threshold: float
    crisp: float  # under this share of its usual steepness, the outline is a shadow's and not the part's
    fill: float = 0.7  # of the box, which may hold a shadow too; a smaller outline is of a patch on the part


def contrasts(small: Array, box: tuple[slice, slice]) -> Iterator[Contrast]:
    """The likeliest to work first. `box` is the rows and columns that hold the part."""
    planes = small.astype(np.float32)
    planes = planes[None] if small.ndim == 2 else (_TO_PLANES @ planes.reshape(-1, 3).T).reshape(3, *small.shape[:2])
    rim = np.sort(np.concatenate([planes[:, 0], planes[:, -1], planes[:, :, 0], planes[:, :, -1]], axis=1))
    tenth, quarter, brightness = rim.shape[1] // 10, len(small) // 4, planes[0].copy()
    belt, dim = rim[:, 5 * tenth], rim[0, 2 * tenth]
    if rim[0, -tenth] - rim[0, tenth] > _PATTERN:
        # A neighbour of the same colours would leave only some of the part, so here it must fill its box.
        yield Contrast(_own_colours(small, box), 0.5 * 255, _CRISP, fill=0.96)
    # Beside a part that is brighter than the belt, what is a little darker than the belt is its shadow.
    if brightness[quarter:-quarter, quarter:-quarter].mean() > belt[0]:
        np.maximum(brightness, dim, out=planes[0], where=brightness > _SHADOW * dim)
    yield Contrast(*stand_out(planes), _CRISP)
    if small.ndim == 3:  # without what a shadow changes
        planes[0] = brightness
        planes -= brightness * (belt / (belt[0] + 1e-3))[:, None, None]
        yield Contrast(*stand_out(planes), _CRISP_BY_TINT)


def _own_colours(small: Array, box: tuple[slice, slice]) -> Array:
    """On cups, rollers or a patterned belt: how surely each cell's colour is found only within the box, to 255."""
    bins = (small >> 2).astype(np.intp) if small.ndim == 2 else (small >> 4) @ np.array([256, 16, 1])
    everywhere = np.bincount(bins.ravel())
    within = np.bincount(bins[box].ravel(), minlength=len(everywhere))
    # The background fills the box's corners too, so being seen outside it counts for more.
    sure = 255 * within / (within + 8 * (everywhere - within) + 1e-3)
    return cv2.blur(sure.astype(np.float32)[bins], (3, 3))
