"""Other ways in which the same part could have met the camera."""

from functools import cache

import cv2
import numpy as np

from edge.frame import Array, Box, Frame
from edge.vision.prepare import Cut

_MAX_SIDE = 512  # a larger part is reduced first; the network sees less than this anyway
_BRIGHTNESS, _TINT, _ZOOM, _SHIFT = 0.2, 0.04, 0.05, 0.02
_MAX_NOISE = 12.0


def views(frame: Frame, crop: Box, count: int, random: np.random.Generator, *, located: bool) -> list[Cut]:
    """The picture itself, then turned, mirrored, relit and noisy copies. Each is still to be cropped and denoised."""
    cuts = [(frame, crop)]
    if count > 1:
        patch = _patch(frame, crop, located)
        cuts += [_vary(patch, index, random, located) for index in range(1, count)]
    return cuts


def _patch(frame: Frame, crop: Box, located: bool) -> Array:
    """The crop with as much again around it, so that it can be turned; or the whole picture."""
    pixels = frame.pixels
    if located:
        side = 2 * round(0.75 * crop.width)
        left, top = round(crop.x + crop.width / 2) - side // 2, round(crop.y + crop.height / 2) - side // 2
        move = np.array([[1.0, 0, -left], [0, 1, -top]])
        pixels = cv2.warpAffine(pixels, move, (side, side), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    if (shrink := max(crop.width, crop.height) / _MAX_SIDE) > 1:
        size = [max(1, round(length / shrink)) for length in pixels.shape[1::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return pixels


def _vary(patch: Array, index: int, random: np.random.Generator, located: bool) -> Cut:
    # Quarter turns lose nothing; other angles blur a little, and would cut the corners off a whole picture.
    pixels = np.ascontiguousarray(np.rot90(patch[:, :: random.choice([-1, 1])], int(random.integers(4))))
    if located:
        side = len(pixels) / 1.5 * random.uniform(1 - _ZOOM / 2, 1 + _ZOOM)
        size = int(side * (1 + 2 * _SHIFT) + 6) // 2 * 2
        middle = (len(pixels) - 1) / 2
        turn = cv2.getRotationMatrix2D((middle, middle), random.uniform(-45, 45) * (index % 2), 1)
        turn[:, 2] -= (len(pixels) - size) // 2
        interpolation = cv2.INTER_CUBIC if index % 2 else cv2.INTER_NEAREST
        pixels = cv2.warpAffine(pixels, turn, (size, size), flags=interpolation, borderMode=cv2.BORDER_REPLICATE)
        x, y = (size - side) / 2 + random.uniform(-_SHIFT, _SHIFT, 2) * side
        crop = Box(x, y, side, side)
    else:
        crop = Frame.of(pixels).box
    gain = np.exp(random.uniform(-_BRIGHTNESS, _BRIGHTNESS) + random.uniform(-_TINT, _TINT, 3))
    pixels = cv2.transform(pixels, np.diag(gain[: 3 if pixels.ndim == 3 else 1]))
    if index % 3 == 2:
        start = random.integers(len(_noise()) - pixels.size)
        noise = _noise()[start : start + pixels.size].reshape(pixels.shape)
        pixels = cv2.addWeighted(pixels, 1, noise, random.uniform(0, _MAX_NOISE), 0, dtype=cv2.CV_8U)
    return Frame.of(pixels), crop


@cache
def _noise() -> Array:
    """Drawing fresh noise for every view would take as long as the network does."""
    return np.random.default_rng(0).standard_normal(8 * _MAX_SIDE**2, np.float32)
