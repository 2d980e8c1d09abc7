"""A loaded model: frames in, parts out."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge.backend import Backend, Network
from edge.frame import Array, Frame
from edge.model.file import ModelFile
from edge.outcome import Doubt, Part
from edge.vision.features import Extractor
from edge.vision.locate import Locating, Region, locate

SAMPLE = Frame.of(np.pad(np.full((32, 32), 200, np.uint8), 32))  # any frame with a part in it


class Inspector:
    """Safe to share between threads, which take turns."""

    def __init__(self, file: ModelFile, backend: Backend, network: Network) -> None:
        self.manifest, self.identity = file.manifest, file.identity
        self.classes = list(file.manifest.classes)
        self.backend, self.backend_description = backend.name, backend.description
        self.extract = Extractor(backend, network, file.manifest.preprocessing, sum(file.manifest.layers))
        self._head = file.head
        self._lock = threading.Lock()

    def inspect(self, frame: Array | Frame) -> list[Part]:
        """Every part in a uint8 image, BGR or grey, largest first."""
        frame = frame if isinstance(frame, Frame) else Frame.of(frame)
        return self._judge(frame, self.manifest.preprocessing.regions(frame))

    def classify(self, frame: Array | Frame) -> Part:
        """The verdict on a picture that should hold exactly one part, as the line takes it on a sensor's trigger."""
        frame = frame if isinstance(frame, Frame) else Frame.of(frame)
        regions = self.manifest.preprocessing.regions(frame)
        return _only(self._judge(frame, regions[:1]), len(regions))

    def _judge(self, frame: Frame, regions: Sequence[Region]) -> list[Part]:
        if not regions:
            return []
        with self._lock:
            features = self.extract([(frame, region.crop) for region in regions])
        verdicts = self._head.judge(features, log_sizes(regions))
        return [self._part(region, *verdict) for region, verdict in zip(regions, verdicts, strict=True)]

    def _part(self, region: Region, best: int, confidence: float, strangeness: float) -> Part:
        if math.isnan(confidence) or math.isnan(strangeness):
            return Part(None, 0.0, region.box, "not a number")
        doubt: Doubt | None = None
        if strangeness > 1:
            doubt = "unlike anything taught"
        elif region.at_edge and self.manifest.needs_whole_parts:
            doubt = "cut by the frame's edge"
        return Part(self.classes[best], 0.0 if doubt else confidence, region.box, doubt)


def log_sizes(regions: Sequence[Region]) -> Array:
    return np.array([(math.log(region.length), math.log(region.width)) for region in regions], np.float32)


def find_only(frame: Frame) -> Part:
    """What a station without a model makes of a frame."""
    regions = locate(frame, Locating())
    return _only([Part(None, 0.0, region.box) for region in regions], len(regions))


def _only(parts: Sequence[Part], count: int) -> Part:
    if count == 0:
        return Part(None, 0.0, None, "no part found")
    return parts[0] if count == 1 else replace(parts[0], confidence=0.0, reason="several parts")
