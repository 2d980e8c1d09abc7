"""From parts of frames to a network's features."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from edge.backend import Backend, Network
from edge.frame import Array
from edge.vision.pairs import PairCut, PairPreparer
from edge.vision.prepare import Cut, Preparer, Preprocessing, Windows

Step = TypeVar("Step", Preparer, PairPreparer)


class Extractor:
    """Keeps buffers and recorded work for each batch size that it has met. For one thread at a time."""

    def __init__(self, backend: Backend, network: Network, settings: Preprocessing, width: int) -> None:
        self._backend, self._network, self._settings, self._width = backend, network, settings, width
        self._batches: dict[int, Batch[Preparer]] = {}
        self._pair: Batch[PairPreparer] | None = None

    def __call__(self, cuts: Sequence[Cut]) -> Array:
        features = np.empty((len(cuts), self._width), np.float32)
        sizes = self._settings.batches(self._backend)
        for start in range(0, len(cuts), sizes[-1]):
            chunk = cuts[start : start + sizes[-1]]
            size = next(size for size in sizes if size >= len(chunk))
            windows = Windows(chunk, size)
            batch = self._batches.get(size)
            if batch is None or batch.prepare.capacity < windows.size:
                prepare = Preparer(self._backend, self._settings, size, windows.capacity)
                prepare.load(windows)
                batch = self._batches[size] = Batch(self._backend, prepare, self._network, self._width)
            batch.prepare.load(windows)
            batch.run()
            features[start : start + len(chunk)] = batch.features[: len(chunk)]
        return features

    def of_pair(self, cut: PairCut) -> tuple[Array, PairPreparer]:
        """The features of the fused image, the left view and the right one, and what was made on the way."""
        windows = Windows(cut.cuts, 2)
        if self._pair is None or self._pair.prepare.capacity < windows.size:
            prepare = PairPreparer(self._backend, self._settings, windows.capacity)
            prepare.load(windows, cut)
            self._pair = Batch(self._backend, prepare, self._network, self._width)
        self._pair.prepare.load(windows, cut)
        self._pair.run()
        return self._pair.features.copy(), self._pair.prepare


class Batch(Generic[Step]):
    """A preparation and the network after it, recorded as one piece of work."""

    def __init__(self, backend: Backend, prepare: Step, network: Network, width: int) -> None:
        self.prepare: Step = prepare
        features, results = backend.mirror((prepare.images.shape[0], width))
        self.features = features
        infer = network.bind(prepare.images, results)

        def work() -> None:
            prepare()
            infer()
            backend.pull(results, features)

        self.run = backend.record(work)
