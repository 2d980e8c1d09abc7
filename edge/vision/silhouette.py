"""One camera's view of one part: its exact outline, and the colours within it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from edge.frame import Array, Frame
from edge.vision.background import stand_out
from edge.vision.colour import OPPONENT
from edge.vision.locate import Locating, Region
from edge.vision.outline import sharpen, trace
from edge.vision.snapshot import as_image

_GRIDS = (96, 192, 384)  # few, since the background's fit is prepared for each
_MIN_WIDTH_CELLS = 16
_MARGIN = 1.2
_MIN_FILL = 0.6  # of the region's length, or of the area with its shadow; a smaller outline is of a patch on the part
_MIN_WIDTH_PX = 6
_SHADOW = 0.4  # of the belt's brightness; what is darker is no shadow
# An outline is soft where it has under this share of its usual steepness. By tint, it may cross the part's shadow.
_SOFT, _SOFT_BY_TINT = 0.3, 0.08
_STRAY = 0.06  # the share of an outline that may be soft
_DENT = 0.01  # of the area; an outline whose dents take less has no neck
_NECK = 0.8  # of the smaller body's width
_TO_PLANES = (OPPONENT[:, ::-1] / [[math.sqrt(3)], [1], [1]]).astype(np.float32)


@dataclass(frozen=True)
class Silhouette:
    outline: Array  # (points, 2), in the frame's pixels
    small: Array  # the part on a coarse grid, BGR or grey
    on_grid: Array  # the outline there

    def mask(self) -> Array:
        return cv2.fillPoly(np.zeros(self.small.shape[:2], np.uint8), [self.on_grid], 255)

    def colours(self) -> Array:
        """Hue in degrees, saturation and brightness, (cells, 3). The rim is left out, as the belt tints it."""
        inner = cv2.erode(self.mask(), np.ones((3, 3), np.uint8))[::2, ::2] > 0
        cells = np.atleast_3d(self.small)[::2, ::2][inner] / np.float32(255)
        if not len(cells):
            return np.empty((0, 3))
        return cv2.cvtColor(np.broadcast_to(cells, (1, len(cells), 3)).copy(), cv2.COLOR_BGR2HSV).reshape(-1, 3)

    def has_neck(self) -> bool:
        """Whether it is two bodies joined by something narrower, as parts that touch are."""
        if cv2.contourArea(cv2.convexHull(self.outline)) < (1 + _DENT) * cv2.contourArea(self.outline):
            return False
        depths = cv2.distanceTransform(self.mask(), cv2.DIST_L2, cv2.DIST_MASK_5)
        for level in depths.max() * np.array([0.12, 0.2, 0.3, 0.4, 0.55, 0.7]):
            bodies = cv2.connectedComponents((depths > level).view(np.uint8))[1]
            if np.count_nonzero(np.bincount(bodies[depths > level / _NECK + 1])) > 1:
                return True
        return False


def find_silhouette(frame: Frame, region: Region) -> Silhouette | None:
    """None if the part is cut by the frame's edge, runs into something beside it, or has no crisp edge all round."""
    if region.at_edge:
        return None
    (height, width), box = frame.pixels.shape[:2], region.box
    longer = max(box.width, box.height)
    half = _MARGIN * longer / 2 + max(height, width) / Locating().cells + 3
    x, y = box.x + box.width / 2, box.y + box.height / 2
    left, top = max(0, int(x - half)) & ~1, max(0, int(y - half)) & ~1  # even, so that a mosaic keeps its phase
    window = frame.pixels[top : int(y + half), left : int(x + half)].copy()
    image = as_image(Frame(window, frame.layout))
    wanted = _MIN_WIDTH_CELLS * 2 * half / max(region.width * max(height, width), 1)
    side = next((side for side in _GRIDS if side >= wanted), _GRIDS[-1])
    small = cv2.resize(image, (side, side))
    pitch, least = np.divide(image.shape[1::-1], side, dtype=np.float32), 0.0
    for (contrast, threshold), soft in zip(_contrasts(small), (_SOFT, _SOFT_BY_TINT), strict=False):
        if (outline := trace(contrast, threshold, 1.5)) is None:
            return None
        on_grid = outline[:, :2].round().astype(np.int32)
        (first_x, first_y, columns, rows), area = cv2.boundingRect(on_grid), cv2.contourArea(on_grid)
        if max(columns * pitch[0], rows * pitch[1]) < _MIN_FILL * longer or area < least:
            return None
        outline[:, :2] = (outline[:, :2] + 0.5) * pitch - 0.5
        points, steepness = sharpen(image.reshape(*image.shape[:2], -1), outline, max(3.0, 1.5 * float(pitch.max())))
        steepness.sort()
        clear = min(first_x, first_y) > 0 and max(first_x + columns, first_y + rows) < side
        crisp = steepness[int(_STRAY * len(points))] > soft * steepness[3 * len(points) // 4]
        if clear and crisp and min(cv2.minAreaRect(points)[1]) >= _MIN_WIDTH_PX:
            return Silhouette(points + np.array([left, top], np.float32), small, on_grid)
        least = _MIN_FILL * area
    return None


def _contrasts(small: Array) -> Iterator[tuple[Array, float]]:
    """How far each cell stands out from the belt, and a threshold: in all, and then without what a shadow changes."""
    planes = small.astype(np.float32)
    planes = planes[None] if small.ndim == 2 else (_TO_PLANES @ planes.reshape(-1, 3).T).reshape(3, *small.shape[:2])
    rim = np.sort(np.concatenate([planes[:, 0], planes[:, -1], planes[:, :, 0], planes[:, :, -1]], axis=1))
    belt, dim, brightness, quarter = (
        rim[:, rim.shape[1] // 2],
        rim[0, rim.shape[1] // 4],
        planes[0].copy(),
        len(small) // 4,
    )
    # Beside a part that is brighter than the belt, what is a little darker than the belt is its shadow.
    if brightness[quarter:-quarter, quarter:-quarter].mean() > belt[0]:
        np.maximum(brightness, dim, out=planes[0], where=brightness > _SHADOW * dim)
    yield stand_out(planes)
    if small.ndim == 3:
        planes[0] = brightness
        planes -= brightness * (belt / (belt[0] + 1e-3))[:, None, None]
        yield stand_out(planes)
