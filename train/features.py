"""Run every picture of a dataset, and its augmented views, through the line's own preprocessing and a network."""

import math
import os
import threading
import timeit

import numpy as np

from edge.backend.cpu import CpuBackend
from edge.backend.cpu.network import OnnxNetwork
from edge.frame import Array
from edge.model.examples import Examples
from edge.vision.features import Extractor
from train.augment import views
from train.dataset import Dataset
from train.progress import Progress
from train.reader import Picture
from train.seen import Seen, look
from train.survey import Survey

_VIEW_BUDGET, _MAX_VIEWS = 3400, 16
_VIEW_LIMIT, _MIN_VIEWS = 30_000, 3
_CROP_S = 0.005


def collect(
    dataset: Dataset, survey: Survey, graph: bytes, width: int, seed: int, progress: Progress, seconds: float = math.inf
) -> tuple[Examples, list[Seen]]:
    settings, total = survey.for_pictures, len(dataset.labelled())
    network, mine = OnnxNetwork(graph, threads=1), threading.local()
    # A small set gains most from augmentation, and a large one has no room for it.
    count = max(1, min(max(_VIEW_BUDGET // total, _MIN_VIEWS), _MAX_VIEWS, _VIEW_LIMIT // total))
    if seconds < math.inf:
        count = int(np.clip(seconds / total / _view_s(network, settings.side), 1, count))

    def extract(picture: Picture, random: np.random.Generator) -> Array:
        if not hasattr(mine, "extract"):
            mine.extract = Extractor(CpuBackend(), network, settings, width)
        cuts = views(
            picture.frame, picture.region.crop, count, random, survey.backgrounds, located=bool(settings.locating)
        )
        features: Array = mine.extract(cuts)
        return features

    features, seen = np.empty((total, count, width), np.float32), list[Seen]()
    for picture, rows in look(dataset, survey, extract, seed, progress):
        features[len(seen)] = rows
        seen.append(picture)
    columns = (
        np.array([picture.log_sizes for picture in seen], np.float32),
        np.array([p.label for p in seen]),
        np.arange(len(seen)),
    )
    return Examples(features[: len(seen)].reshape(-1, width), *(np.repeat(row, count, axis=0) for row in columns)), seen


def _view_s(network: OnnxNetwork, side: int) -> float:
    """About how long a view takes, with every core at work on one."""
    images = {"images": np.zeros((1, 3, side, side), np.float32)}
    network_s = min(timeit.repeat(lambda: network.session.run(None, images), number=1, repeat=3))
    return (1.3 * network_s + _CROP_S) / len(os.sched_getaffinity(0))
