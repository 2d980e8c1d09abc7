"""One camera's view of one part: its exact outline, and the colours within it."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge.frame import Array, Frame
from edge.images import as_image
from edge.vision.contrasts import contrasts
from edge.vision.locate import Locating, Region
from edge.vision.outline import sharpen, trace

_GRIDS = (96, 192, 384)  # few, since the background's fit is prepared for each
_MIN_WIDTH_CELLS = 16
_MARGIN = 1.2
_MIN_WIDTH_PX = 6
_MIN_SOLID = 0.25  # of its hull; less is a scrap of the part's rim
_STRAY = 0.06  # the share of an outline that may be soft
_DENT = 0.01  # of the area; an outline whose dents take less has no neck
_NECK = 0.8  # of the smaller body's width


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
    frame_px, corner, size = max(frame.pixels.shape[:2]), np.array(region.box[:2]), np.array(region.box[2:])
    slack = frame_px / Locating().cells  # how well the box is known
    half = _MARGIN * size.max() / 2 + slack + 3
    left, top = origin = np.maximum(corner + size / 2 - half, 0).astype(int) & ~1  # even, for a mosaic's phase
    right, bottom = (corner + size / 2 + half).astype(int)
    image = as_image(Frame(frame.pixels[top:bottom, left:right].copy(), frame.layout))
    wanted = _MIN_WIDTH_CELLS * 2 * half / max(region.width * frame_px, 1)
    side = next((side for side in _GRIDS if side >= wanted), _GRIDS[-1])
    small, pitch = cv2.resize(image, (side, side)), np.divide(image.shape[1::-1], side)
    (x, y), (end_x, end_y) = ((corner - origin + [(-2, -2), size + 2]) / pitch).clip(0).round().astype(int)
    for contrast in contrasts(small, np.s_[y:end_y, x:end_x]):
        if (outline := trace(contrast.cells, contrast.threshold, 1.5)) is None:
            continue
        on_grid = outline[:, :2].round().astype(np.int32)
        if on_grid.min() < 1 or on_grid.max() > side - 2:
            continue
        outline[:, :2] = (outline[:, :2] + 0.5) * pitch - 0.5
        points, steepness = sharpen(image.reshape(*image.shape[:2], -1), outline, max(3.0, 1.5 * float(pitch.max())))
        steepness.sort()
        crisp = steepness[int(_STRAY * len(points))] > contrast.crisp * steepness[3 * len(points) // 4]
        if crisp and _fills(points, size, slack, contrast.fill):
            return Silhouette(points + origin.astype(np.float32), small, on_grid)
    return None


def _fills(points: Array, box_size: Array, slack: float, fill: float) -> bool:
    """Whether an outline is of the part in this box, and not of a patch on it or of the cup around it."""
    size = np.array(cv2.boundingRect(points)[2:]) - 1
    if (size < fill * box_size - slack).any() or (size > 1.04 * box_size + slack).all():
        return False
    hull = cv2.convexHull(points)
    return min(cv2.minAreaRect(hull)[1]) >= _MIN_WIDTH_PX and cv2.contourArea(points) > _MIN_SOLID * cv2.contourArea(
        hull
    )
