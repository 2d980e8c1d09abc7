"""Parts of known size, drawn on a belt with shading, a shadow, blur and noise."""

import cv2
import numpy as np

SIZE, MM_PER_PIXEL = (640, 480), 0.25
SHELL, RED, YELLOW = (120, 160, 215), (45, 40, 190), (70, 200, 215)
_FINE = 4
_TURN = np.linspace(0, 2 * np.pi, 720, endpoint=False)


def oval(length, width, taper=0.0):
    across = np.sin(_TURN) / (1 + taper * np.cos(_TURN))
    return np.column_stack([length / 2 * np.cos(_TURN), width / 2 * across / across.max()])


def egg(length, width):
    return oval(length, width, 0.12)


def block(length, width):
    return np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * (length / 2, width / 2)


def screw(length, width):
    upper = np.array([(-0.5, 0.5), (-0.3, 0.5), (-0.3, 0.28), (0.5, 0.28)])
    return np.vstack([upper, upper[::-1] * (1, -1)]) * (length, width)


def area(outline):
    return cv2.contourArea(outline.astype(np.float32))


def placed(outline, degrees=0, at=(0, 0)):
    """Turned, and moved by millimetres from the frame's middle."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return outline @ [[cos, sin], [-sin, cos]] + at


def on_belt(points):
    return points / MM_PER_PIXEL + np.divide(SIZE, 2)


def draw(*outlines, colour=SHELL, patch=None, project=on_belt, blur=0.8, seed=0):
    """`patch` is an outline and a colour, painted on the parts."""
    cover = np.max([_cover(project(outline)) for outline in outlines], axis=0)
    colours = np.full((*cover.shape, 3), colour, np.float32)
    if patch:
        colours[_cover(project(patch[0])) > 0.5] = patch[1]
    depth = cv2.distanceTransform((cover > 0.5).view(np.uint8), cv2.DIST_L2, 5)
    light = 0.55 + 0.45 * np.sqrt(1 - (1 - depth / depth.max()) ** 2)
    belt = (1 - 0.4 * cv2.blur(np.roll(cover, (8, 5), (0, 1)), (15, 15)))[..., None] * np.float32([70, 84, 58])
    scene = cv2.GaussianBlur(belt + cover[..., None] * (light[..., None] * colours - belt), (0, 0), blur)
    grain = np.resize(np.random.default_rng(seed).standard_normal(100_003, np.float32), scene.shape)
    return cv2.addWeighted(scene, 1, grain, 4, 0, dtype=cv2.CV_8U)


def _cover(pixels):
    """Filling also takes the fine pixels that the edge touches, and a line along it counts those as half."""
    corners = [(((pixels + 0.5) * _FINE - 0.5) * 16).round().astype(np.int32)]
    fine = cv2.fillPoly(np.zeros((SIZE[1] * _FINE, SIZE[0] * _FINE), np.uint8), corners, 255, shift=4)
    cv2.polylines(fine, corners, True, 128, shift=4)
    return cv2.resize(fine, SIZE, interpolation=cv2.INTER_AREA) / np.float32(255)
