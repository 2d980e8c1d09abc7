"""Run every picture of a dataset, and its augmented views, through the line's own preprocessing and a network."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.backend.cpu import CpuBackend
from edge.backend.cpu.network import OnnxNetwork
from edge.errors import SortlineError, UnreadableImageError
from edge.frame import Array
from edge.model.examples import Examples
from edge.vision.features import Extractor
from edge.vision.locate import Region
from train.augment import views
from train.dataset import Dataset
from train.progress import Progress
from train.reader import Reader
from train.survey import Survey

MIN_PICTURES = 3
_VIEW_BUDGET, _MAX_VIEWS = 3400, 16
_VIEW_LIMIT, _MIN_VIEWS = 30_000, 3


@dataclass(frozen=True)
class Seen:
    path: Path
    label: int
    region: Region
    log_sizes: list[float]


def check_counts(counts: dict[str, int], kind: str = "pictures") -> None:
    for label, count in counts.items():
        if count < MIN_PICTURES:
            raise SortlineError(
                f"the class {label!r} has {count} {kind}; give it at least {MIN_PICTURES}, or remove it"
            )


def collect(
    dataset: Dataset, survey: Survey, graph: bytes, width: int, seed: int, progress: Progress
) -> tuple[Examples, list[Seen]]:
    labelled = [(path, dataset.classes.index(label)) for path, label in dataset.labelled()]
    # A small set gains most from augmentation, and a large one has no room for it.
    count = max(1, min(max(_VIEW_BUDGET // len(labelled), _MIN_VIEWS), _MAX_VIEWS, _VIEW_LIMIT // len(labelled)))
    features = np.empty((len(labelled), count, width), np.float32)
    seen: list[Seen] = []
    results = _extract(dataset, survey, graph, (count, width), seed)
    for (path, label), result in zip(
        labelled, progress.track(results, len(labelled), "Looking at pictures"), strict=True
    ):
        if isinstance(result, str):
            progress.say(f"Skipped: {result}")
        else:
            region, log_sizes, features[len(seen)] = result
            seen.append(Seen(path, label, region, log_sizes))
    labels = np.array([picture.label for picture in seen], int)
    counts = np.bincount(labels, minlength=len(dataset.classes)).tolist()
    check_counts(dict(zip(dataset.classes, counts, strict=True)), "readable pictures with a part in them")
    rows = (np.array([picture.log_sizes for picture in seen], np.float32), labels, np.arange(len(seen)))
    return Examples(features[: len(seen)].reshape(-1, width), *(np.repeat(row, count, axis=0) for row in rows)), seen


def _extract(
    dataset: Dataset, survey: Survey, graph: bytes, shape: tuple[int, int], seed: int
) -> Iterator[tuple[Region, list[float], Array] | str]:
    """A picture a core: that is faster than sharing the cores within each pass of the network."""
    settings, (count, width), paths = survey.for_pictures, shape, [path for path, _ in dataset.labelled()]
    network, mine = OnnxNetwork(graph, threads=1), threading.local()

    def start() -> None:
        mine.read, mine.extract = Reader(dataset, survey), Extractor(CpuBackend(), network, settings, width)

    def extract(index: int) -> tuple[Region, list[float], Array] | str:
        try:
            picture = mine.read(paths[index])
        except UnreadableImageError as error:
            return str(error)
        random = np.random.default_rng([seed, index])
        cuts = views(picture.frame, picture.region.crop, count, random, located=bool(settings.locating))
        return picture.region, picture.log_sizes, mine.extract(cuts)

    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)), initializer=start)
    try:
        yield from pool.map(extract, range(len(paths)))
    finally:
        pool.shutdown(cancel_futures=True)
