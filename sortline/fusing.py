"""Fuse one pair of images."""

import logging
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge.backend import BackendName
from edge.backend.choice import open_backend
from edge.errors import SortlineError
from edge.frame import Array, check_image
from edge.rig import Rig
from edge.vision.fuse import Fused, fuse_images
from edge.vision.rectify import Rectifier

log = logging.getLogger("sortline")


def fuse(
    left: Array, right: Array, rig: str | os.PathLike[str] | None = None, *, backend: BackendName = "auto"
) -> Fused:
    """One `image` from two, and its `disparity`, in the left view's frame. Without a rig, rows are taken as aligned."""
    check_image(left)
    check_image(right)
    views = [np.atleast_3d(image)[..., :3] for image in (left, right)]
    if (views[0].shape, left.dtype) != (views[1].shape, right.dtype):
        kinds = ("{1}x{0}x{2} {3}".format(*view.shape, view.dtype) for view in views)
        raise SortlineError("the left image is {} and the right one {}; give two of one kind".format(*kinds))
    rectifier = Rectifier(Rig.read(Path(rig))) if rig else None
    device = open_backend(backend, for_network=False)
    log.info("Back end: %s.", device.description)
    fused = fuse_images(device, views[0], views[1], rectifier)
    return replace(fused, image=fused.image[..., 0]) if left.ndim == 2 else fused
