"""Binocular fusion: find the disparity, then join the two views level by level in Laplacian pyramids."""

import numpy as np

from edge.backend import Backend, Buffer, holding
from edge.backend.cpu import disparity, fusion

DEPTHS = (32, 64, 128, 256)  # how many disparities a matcher can try
_LEVELS = 3


class Matcher:
    """Work that fills `found` and `trusted`, each (1, height, width), from views whose rows are aligned."""

    def __init__(
        self, backend: Backend, views: Buffer, lowest: int, depth: int, found: Buffer, trusted: Buffer
    ) -> None:
        count, *size = views.shape
        assert depth in DEPTHS and size[1] <= disparity.MAX_WIDTH
        self._run, self._views, self._lowest, self._results = backend.run, views, lowest, (found, trusted)
        self._unmatched = (
            holding(backend, np.zeros((1, *size), np.float32)),
            holding(backend, np.ones((1, *size), np.uint8)),
        )
        self._exposure, self._rough = backend.empty((count // 2, 3)), backend.empty((1, *size))
        self._colours, self._codes = (backend.empty((2, *size), np.uint32) for _ in range(2))
        self._volume, self._paths = backend.empty((*size, depth), np.uint8), backend.empty((4, *size, depth), np.uint8)

    def __call__(self) -> None:
        run, (found, trusted) = self._run, self._results
        # The views show nearly the same things, so their exposures can be compared before any match is known.
        run(fusion.compare_exposure, self._views, self._unmatched[0], self._unmatched[1], self._exposure)
        run(disparity.describe, self._views, self._exposure, self._colours)
        run(disparity.census, self._colours, self._codes)
        run(disparity.costs, self._colours, self._codes, self._lowest, self._volume)
        run(disparity.aggregate, self._volume, self._paths)
        run(disparity.choose, self._paths, self._lowest, self._rough, trusted)
        run(disparity.median, self._rough, found)


class Fuser:
    """Work that fills `fused` (channels, height, width), and leaves the left view's `weights` at each level."""

    def __init__(self, backend: Backend, views: Buffer, found: Buffer, trusted: Buffer, fused: Buffer) -> None:
        channels, *size = fused.shape
        self._run, self._inputs = backend.run, (views, found, trusted)
        self._exposure, self._aligned = backend.empty((channels, 3)), backend.empty(fused.shape)
        sizes = [[-(-length // 2**level) for length in size] for level in range(_LEVELS + 1)]
        self._pairs = [backend.empty((2 * channels, *size)) for size in sizes]
        self._fused = [fused, *(backend.empty((channels, *size)) for size in sizes[1:])]
        self.weights = [backend.empty((1, *size)) for size in sizes]

    def __call__(self) -> None:
        run, (views, found, trusted), pairs, fused = self._run, self._inputs, self._pairs, self._fused
        run(fusion.compare_exposure, views, found, trusted, self._exposure)
        run(fusion.align, views, found, self._exposure, self._aligned)
        run(fusion.keep_agreeing, views, self._aligned, trusted, self._exposure, pairs[0])
        for level in range(_LEVELS):
            run(fusion.reduce, pairs[level], pairs[level + 1])
            run(fusion.add_expanded, pairs[level + 1], -1.0, pairs[level])
        for level in range(_LEVELS, -1, -1):
            run(fusion.blend, pairs[level], int(level == _LEVELS), fused[level], self.weights[level])
            if level < _LEVELS:
                run(fusion.add_expanded, fused[level + 1], 1.0, fused[level])
