"""Ways to tell a part from what is around it, in a small square picture with the part in its middle."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edge.frame import Array
from edge.vision.background import stand_out
from edge.vision.colour import OPPONENT

_TO_PLANES = (OPPONENT[:, ::-1] / [[math.sqrt(3)], [1], [1]]).astype(np.float32)
_SHADOW = 0.4  # of the belt's brightness; what is darker is no shadow
_PATTERN = 25  # grey levels between the darker and the lighter cells outside the box
_TIGHT, _LOOSE = 0.94, 0.7  # a box may hold a shadow too
_CRISP, _CRISP_BY_TINT = 0.3, 0.08  # a tint's outline may cross the part's shadow, where it is faint


class Contrast(NamedTuple):
    cells: Array
    threshold: float
    crisp: float  # under this share of its usual steepness, the outline is a shadow's and not the part's
    fill: float  # of the box; a smaller outline is of a patch on the part


def contrasts(small: Array, box: tuple[slice, slice]) -> Iterator[Contrast]:
    """The likeliest to work first. `box` is the rows and columns that hold the part."""
    planes = small.astype(np.float32)
    planes = planes[None] if small.ndim == 2 else (_TO_PLANES @ planes.reshape(-1, 3).T).reshape(3, *small.shape[:2])
    outside = np.zeros(small.shape[:2], bool)
    outside[::3, ::3], outside[box], outside[0, ::3] = True, False, True
    rim = np.sort(planes[:, outside])
    darkest, dim, median, lightest = (int(share * rim.shape[1]) for share in (0.03, 0.2, 0.5, 0.97))
    belt, brightness, quarter = rim[:, median], planes[0], len(small) // 4

    def by_tint(fill: float) -> Iterator[Contrast]:
        """Without what a shadow, or a pattern in the belt's own colour, changes."""
        if small.ndim == 3:
            tints = planes - brightness * (belt / (belt[0] + 1e-3))[:, None, None]
            yield Contrast(*stand_out(tints), _CRISP_BY_TINT, fill)

    if rim[0, lightest] - rim[0, darkest] > _PATTERN:
        yield from by_tint(_TIGHT)  # only some of a part may be tinted, so it must fill its box
    # Beside a part that is brighter than the belt, what is a little darker than the belt is its shadow.
    unshaded = planes.copy()
    if brightness[quarter:-quarter, quarter:-quarter].mean() > belt[0]:
        np.maximum(brightness, rim[0, dim], out=unshaded[0], where=brightness > _SHADOW * rim[0, dim])
    yield Contrast(*stand_out(unshaded), _CRISP, _LOOSE)
    yield from by_tint(_LOOSE)
