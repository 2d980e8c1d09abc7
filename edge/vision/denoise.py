"""Denoise a whole image."""

import threading

import numpy as np

from edge.backend import Backend
from edge.backend.cpu import colour
from edge.frame import Array
from edge.vision.colour import OPPONENT, floats
from edge.vision.denoisers import Denoising, denoiser


class ImageDenoiser:
    """Denoises images of one shape, (height, width, 1 or 3), and one sample type."""

    def __init__(
        self, backend: Backend, shape: tuple[int, ...], dtype: np.dtype, settings: Denoising, sigma: float | None
    ) -> None:
        height, width, channels = shape
        matrix = OPPONENT if channels == 3 else np.eye(1)
        forward, back = floats(matrix), floats(matrix.T)
        brightest = float(np.iinfo(dtype).max) if dtype.kind == "u" else 0.0
        self._backend = backend
        self._lock = threading.Lock()
        self._image = backend.empty(shape, dtype)
        planes = backend.empty((channels, height, width))
        self._denoise = denoiser(backend, planes, channels, settings, sigma)

        def work() -> None:
            backend.run(colour.unpack, self._image, forward, planes)
            self._denoise()
            backend.run(colour.pack, planes, back, brightest, self._image)

        self._work = backend.record(work)

    def __call__(self, image: Array) -> tuple[Array, float]:
        """The clean image, and the standard deviation of the noise in the image's own units."""
        with self._lock:
            self._backend.write(self._image, image)
            self._work()
            sigmas = self._backend.read(self._denoise.sigmas).astype(float)
            return self._backend.read(self._image), float(np.sqrt(np.mean(sigmas**2)))
