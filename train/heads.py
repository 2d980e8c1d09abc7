"""Put a head on a recipe's network."""

import time
from dataclasses import dataclass

import numpy as np
import torch

from edge.frame import Array
from edge.model.examples import Examples
from edge.model.fit import HeldOut, fit_head, wrap_logits
from edge.model.head import Head
from train.features import collect
from train.lesson import Lesson
from train.loop import features
from train.network import Network
from train.seen import Seen
from train.splits import folds, subsample

_ROWS, _MAX_VIEWS = 600, 12  # enough to settle the unknown score
_MAX_TAUGHT = 2500


@dataclass(frozen=True)
class Fitted:
    head: Head
    examples: Examples
    held_out: HeldOut  # its pictures are places in `seen`
    seen: list[Seen]


def fit_frozen(graph: bytes, layers: list[int], lesson: Lesson) -> Fitted:
    """A ridge ensemble on the exported graph's own features, so it meets on the line what it met here."""
    seconds = lesson.deadline_s - time.monotonic()
    examples, seen = collect(lesson.dataset, lesson.survey, graph, sum(layers), lesson.seed, lesson.progress, seconds)
    lesson.progress.say("Fitting the head.")
    head, held_out = fit_head(examples, layers, lesson.classes, folds(seen)[examples.pictures])
    return Fitted(head, examples, held_out, seen)


def fit_trained(network: Network, lesson: Lesson) -> Fitted:
    """The network's own logits, with the confidence and the unknown radii set by the pictures it never learnt from."""
    lesson.progress.say("Calibrating.")
    torch.manual_seed(lesson.seed)
    some = lesson.taught[subsample(lesson.labels[lesson.taught], _MAX_TAUGHT / len(lesson.taught))]
    taught, held = (_examples(network, lesson, rows) for rows in (some, lesson.held))
    head, held_out = wrap_logits(taught, held, network.layers)
    return Fitted(head, taught, held_out, lesson.crops.seen)


def _examples(network: Network, lesson: Lesson, rows: Array) -> Examples:
    count = int(np.clip(_ROWS // len(rows) + 1, 2, _MAX_VIEWS))
    views = np.stack([features(network, lesson, rows, "all" if view else "none") for view in range(count)], 1)
    columns = (np.array([lesson.crops.seen[row].log_sizes for row in rows], np.float32), lesson.labels[rows], rows)
    return Examples(views.reshape(-1, views.shape[2]), *(np.repeat(column, count, axis=0) for column in columns))
