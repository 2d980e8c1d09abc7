"""From parts of frames to a network's features."""

from collections.abc import Sequence

import numpy as np

from edge.backend import Backend, Network
from edge.frame import Array
from edge.vision.prepare import Cut, Preparer, Preprocessing, Windows

_MIN_CAPACITY = 1 << 23  # holds a whole 2-megapixel colour frame, so most lines never outgrow it


class Extractor:
    """Keeps buffers and recorded work for each batch size that it has met. For one thread at a time."""

    def __init__(self, backend: Backend, network: Network, settings: Preprocessing, width: int) -> None:
        self._backend, self._network, self._settings, self._width = backend, network, settings, width
        self._batches: dict[int, _Batch] = {}

    def __call__(self, cuts: Sequence[Cut]) -> Array:
        features = np.empty((len(cuts), self._width), np.float32)
        sizes = self._backend.batches
        for start in range(0, len(cuts), sizes[-1]):
            chunk = cuts[start : start + sizes[-1]]
            size = next(size for size in sizes if size >= len(chunk))
            windows = Windows(chunk, size)
            batch = self._batches.get(size)
            if batch is None or batch.prepare.capacity < windows.size:
                capacity = max(_MIN_CAPACITY, 1 << windows.size.bit_length())
                prepare = Preparer(self._backend, self._settings, size, capacity)
                prepare.load(windows)
                batch = self._batches[size] = _Batch(self._backend, prepare, self._network, self._width)
            batch.prepare.load(windows)
            batch.run()
            features[start : start + len(chunk)] = batch.features[: len(chunk)]
        return features


class _Batch:
    def __init__(self, backend: Backend, prepare: Preparer, network: Network, width: int) -> None:
        self.prepare = prepare
        features, results = backend.mirror((prepare.images.shape[0], width))
        self.features = features
        infer = network.bind(prepare.images, results)

        def work() -> None:
            prepare()
            infer()
            backend.pull(results, features)

        self.run = backend.record(work)
