"""From one camera's pixels to millimetres on the belt."""

import math

import cv2
import numpy as np

from edge.errors import SortlineError
from edge.frame import Array
from edge.rig import Rig


class Ruler:
    """`height_mm` is how far above the belt the points lie."""

    def __init__(self, rig: Rig, height_mm: float = 0) -> None:
        if not rig.mm_per_pixel:
            raise SortlineError("the rig has no millimetres per pixel; run sortline calib scale")
        if height_mm and not (rig.lens and rig.belt and height_mm < rig.belt.distance_mm):
            raise SortlineError(
                "outline_height_mm needs the camera's distance from the belt, and must be less; run sortline calib "
                "lens and then calib scale with a board, or leave the key out and lay the board at that height"
            )
        self.rig, self._factor = rig, 1.0
        self._lens = rig.lens and (np.array(rig.lens.matrix), np.array(rig.lens.distortion))
        normal = np.array(rig.belt.normal if rig.belt else (0, 0, 1.0))
        along = np.cross((0, 1, 0), normal) / math.hypot(normal[0], normal[2])
        self._to_belt = np.array([along, np.cross(normal, along), normal])
        # The lens and the belt's plane give the shape, and the rig's scale holds at the frame's middle.
        middle, beside, below = self(np.divide(rig.size, 2) + np.array([[0, 0], [1, 0], [0, 1]]))
        self._factor = rig.mm_per_pixel / math.sqrt(abs(np.linalg.det([beside - middle, below - middle])))
        self._factor *= 1 - height_mm / rig.belt.distance_mm if rig.belt else 1

    def __call__(self, pixels: Array) -> Array:
        points = pixels.astype(float)
        if self._lens:
            points = cv2.perspectiveTransform(cv2.undistortPoints(points[:, None], *self._lens), self._to_belt)[:, 0]
        return np.asarray(points * self._factor)
