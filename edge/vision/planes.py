"""A whole image as the planes that denoising and fusion work on, and back."""

import numpy as np

from edge.backend import Backend, Buffer
from edge.backend.cpu import colour
from edge.vision.colour import OPPONENT, floats


class Converter:
    """Holds one `image`, (height, width, 1 or 3). Its planes are `gain` times as large as its samples."""

    def __init__(self, backend: Backend, shape: tuple[int, ...], dtype: np.dtype, gain: float = 1.0) -> None:
        matrix = OPPONENT if shape[2] == 3 else np.eye(1)
        self._backend, self.image = backend, backend.empty(shape, dtype)
        self._forward, self._back = floats(gain * matrix), floats(matrix.T / gain)
        self._brightest = float(np.iinfo(dtype).max) if dtype.kind == "u" else 0.0  # floats are not clipped

    def to_planes(self, planes: Buffer) -> None:
        self._backend.run(colour.unpack, self.image, self._forward, planes)

    def from_planes(self, planes: Buffer) -> None:
        self._backend.run(colour.pack, planes, self._back, self._brightest, self.image)
