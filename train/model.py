"""From a network and a dataset to a model file."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch

from edge.backend.cpu import CpuBackend
from edge.backend.cpu.network import OnnxNetwork
from edge.errors import SortlineError
from edge.frame import Array, Frame
from edge.model.file import Manifest, ModelFile, References
from edge.model.fit import fit_head
from edge.model.parity import measure_parity
from edge.vision.features import Extractor
from edge.vision.prepare import Cut, Preparer, Preprocessing, Windows
from export.graph import to_onnx
from train.dataset import Dataset
from train.evaluate import score
from train.features import Seen, collect
from train.progress import Progress
from train.reader import Reader
from train.recipes import Trained
from train.survey import Survey

_KEPT_PER_CLASS = 120
_REFERENCES = 6
_RARELY = 0.005


def make_model(
    trained: Trained, dataset: Dataset, survey: Survey, seed: int, progress: Progress, defects: Sequence[str] = ()
) -> ModelFile:
    """The head is fitted to the exported graph's own features, so it meets on the line what it met here."""
    settings, classes, width = survey.preprocessing, dataset.classes, sum(trained.layers)
    graphs = to_onnx(trained.network, settings.side)
    examples, seen = collect(dataset, survey, graphs["fp32"], width, seed, progress)
    progress.say("Fitting the head.")
    head, held_out = fit_head(examples, trained.layers, len(classes))
    pairs = [(classes[true], classes[guess]) for true, guess in zip(held_out.truth, held_out.predicted, strict=True)]
    manifest = Manifest(
        recipe=trained.recipe,
        backbone=trained.backbone,
        classes=classes,
        defects=list(defects),
        preprocessing=settings,
        layers=trained.layers,
        bits=survey.bits,
        needs_whole_parts=bool(np.mean([picture.region.at_edge for picture in seen]) <= _RARELY),
        scores={"held_out": score(pairs, classes)},
    )
    kept = examples.thinned(_KEPT_PER_CLASS)
    model = ModelFile(
        manifest,
        graphs,
        head,
        replace(kept, features=kept.features.astype(np.float16)),
        _references(trained, Reader(dataset, survey), seen, survey),
    )
    parity = measure_parity(Extractor(CpuBackend(), OnnxNetwork(graphs["fp32"]), settings, width), model)
    if not parity.holds:
        raise SortlineError(f"{trained.backbone} does not survive export to ONNX ({parity}); choose another backbone")
    return model


def prepare(cuts: list[Cut], settings: Preprocessing) -> Array:
    """The network's inputs for some crops, as the line makes them."""
    windows = Windows(cuts, len(cuts))
    preparer = Preparer(CpuBackend(), settings, len(cuts), windows.size)
    preparer.load(windows)
    preparer()
    return np.asarray(preparer.images)


def _references(trained: Trained, read: Reader, seen: list[Seen], survey: Survey) -> References:
    """Parts from all through the dataset. They are not square, so that checking them takes a real resize."""
    side, pictures = survey.preprocessing.side, []
    for index in np.linspace(0, len(seen) - 1, _REFERENCES, dtype=int):
        pixels = read(seen[index].path).frame.pixels
        x, y, width, height = map(round, seen[index].region.crop)
        part = cv2.resize(
            pixels[max(y, 0) : y + height, max(x, 0) : x + width], (side + 16, side), interpolation=cv2.INTER_AREA
        )
        pictures.append(part if part.ndim == 3 else cv2.cvtColor(part, cv2.COLOR_GRAY2BGR))
    inputs = prepare([(frame, frame.box) for frame in map(Frame.of, pictures)], survey.preprocessing)
    with torch.no_grad():
        return References(np.stack(pictures), trained.network(torch.from_numpy(inputs)).numpy())
