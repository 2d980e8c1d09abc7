"""Fuse two whole images."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge.backend import Backend, Buffer, holding
from edge.backend.cpu import fusion
from edge.backend.cpu.disparity import MAX_WIDTH
from edge.frame import Array
from edge.vision.fusion import DEPTHS, Fuser, Matcher
from edge.vision.planes import Converter
from edge.vision.rectify import Rectifier

_SCOUT_SIDE = 160  # at this size a first match tries disparities from -20% to 60% of the width
_MAX_CELLS = 150_000_000  # five bytes each


@dataclass(frozen=True)
class Fused:
    image: Array
    disparity: Array  # float32 pixels, filled in where it is not trusted
    trusted: Array
    weight_min: float  # of either view, at any level
    weight_max: float


def fuse_images(backend: Backend, left: Array, right: Array, rectifier: Rectifier | None) -> Fused:
    """Two images (height, width, 1 or 3) of one sample type."""
    height, width, channels = left.shape
    # Matching works on the scale of 8 bits, whatever the samples' own is.
    gain = 1.0 if left.dtype == np.uint8 else 255 / max(1e-30, *(float(np.abs(view).max()) for view in (left, right)))
    converter, views = Converter(backend, left.shape, left.dtype, gain), backend.empty((2 * channels, height, width))
    for view, pixels in enumerate((left, right)):
        backend.write(converter.image, pixels)
        converter.to_planes(views[view * channels : (view + 1) * channels])
    if rectifier:
        rectifier.rig.check_size(width, height)
        meshes = np.concatenate([rectifier.mesh(view, (0, 0), (1, 1), (height, width)) for view in range(2)])
        raw, views = views, backend.empty(views.shape)
        backend.run(fusion.warp, raw, holding(backend, meshes), views)
    found, trusted = _match(backend, views)
    fused = backend.empty((channels, height, width))
    fuser = Fuser(backend, views, holding(backend, found[None]), holding(backend, trusted[None]), fused)
    fuser()
    converter.from_planes(fused)
    image = backend.read(converter.image)
    furthest = max(float(np.abs(backend.read(weights) - 0.5).max()) for weights in fuser.weights)
    return Fused(image, found, trusted.astype(bool), round(0.5 - furthest, 4), round(0.5 + furthest, 4))


def _match(backend: Backend, views: Buffer) -> tuple[Array, Array]:
    """A small first match finds the range of disparities. The second is as large as memory allows."""
    _, height, width = views.shape
    found, trusted = _match_at(backend, views, min(1, _SCOUT_SIDE / max(width, height / 4)), -32, 128)
    # A patch of one disparity is something in the scene; a speck is a false match.
    patches = np.where(trusted, found * min(1, _SCOUT_SIDE / width) * 16, -(2**15)).astype(np.int16)
    found = found[cv2.filterSpeckles(patches, -(2**15), trusted.size // 400, 16)[0] > -(2**15)]
    margin = 2 + width / _SCOUT_SIDE
    low, high = (float(found.min()) - margin, float(found.max()) + margin) if found.size else (-16, 15)
    scale, depth = max(
        (min(1, depth / (high - low + 2), MAX_WIDTH / width, math.sqrt(_MAX_CELLS / (height * width * depth))), -depth)
        for depth in DEPTHS
    )
    found, trusted = _match_at(backend, views, scale, round((low + high) / 2 * scale + depth / 2), -depth)
    if scale == 1:
        return found, trusted
    return cv2.resize(found, (width, height)), cv2.resize(
        trusted, (width, height), interpolation=cv2.INTER_NEAREST_EXACT
    )


def _match_at(backend: Backend, views: Buffer, scale: float, lowest: int, depth: int) -> tuple[Array, Array]:
    """The disparities come back in the full views' pixels."""
    _, full_height, full_width = views.shape
    size = max(1, round(full_height * scale)), max(1, round(full_width * scale))
    while views.shape[2] >= 2 * size[1] and views.shape[2] > 1:
        larger, views = views, backend.empty((views.shape[0], *(-(-length // 2) for length in views.shape[1:])))
        backend.run(fusion.reduce, larger, views)
    if views.shape[1:] != size:
        corners = np.tile(np.meshgrid([0, views.shape[2] - 1], [0, views.shape[1] - 1]), (2, 1, 1)).astype(np.float32)
        larger, views = views, backend.empty((views.shape[0], *size))
        backend.run(fusion.warp, larger, holding(backend, corners), views)
    found, trusted = backend.empty((1, *size)), backend.empty((1, *size), np.uint8)
    matcher = Matcher(backend, views, lowest, depth, found, trusted)
    matcher()
    return backend.read(found)[0] * np.float32(full_width / size[1]), backend.read(trusted)[0]
