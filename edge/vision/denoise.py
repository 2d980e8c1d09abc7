"""Denoise a whole image."""

import threading

import numpy as np

from edge.backend import Backend
from edge.frame import Array
from edge.vision.denoisers import Denoising, denoiser
from edge.vision.planes import Converter


class ImageDenoiser:
    """Denoises images of one shape, (height, width, 1 or 3), and one sample type."""

    def __init__(
        self, backend: Backend, shape: tuple[int, ...], dtype: np.dtype, settings: Denoising, sigma: float | None
    ) -> None:
        height, width, channels = shape
        converter = Converter(backend, shape, dtype)
        self._backend = backend
        self._lock = threading.Lock()
        self._image = converter.image
        planes = backend.empty((channels, height, width))
        self._denoise = denoiser(backend, planes, channels, settings, sigma)

        def work() -> None:
            converter.to_planes(planes)
            self._denoise()
            converter.from_planes(planes)

        self._work = backend.record(work)

    def __call__(self, image: Array) -> tuple[Array, float]:
        """The clean image, and the standard deviation of the noise in the image's own units."""
        with self._lock:
            self._backend.write(self._image, image)
            self._work()
            sigmas = self._backend.read(self._denoise.sigmas).astype(float)
            return self._backend.read(self._image), float(np.sqrt(np.mean(sigmas**2)))
