"""Score a model on labelled pictures."""

from collections.abc import Iterable, Sequence
from typing import Any

from edge.errors import SortlineError, UnreadableImageError
from edge.model.inspector import Inspector
from train.dataset import Dataset
from train.progress import Progress

NO_PART = "(no part)"


def evaluate(model: Inspector, dataset: Dataset, bits: int | None, progress: Progress) -> dict[str, Any]:
    """A folder that is no class of the model is scored too: its pictures should come out unknown."""
    labelled = dataset.labelled()
    if strangers := [label for label in dataset.classes if label not in model.classes]:
        progress.say(f"Not classes of this model, so never right: {', '.join(strangers)}.")
    pairs, unknown = [], 0
    for path, label in progress.track(labelled, len(labelled), "Classifying"):
        try:
            part = model.classify(*dataset.frames(path, bits or model.manifest.bits))
        except UnreadableImageError as error:
            progress.say(f"Skipped: {error}")
            continue
        pairs.append((label, part.label or NO_PART))
        unknown += part.unknown
    if not pairs:
        raise SortlineError(f"none of the pictures in {dataset.folder} can be read")
    return {**score(pairs, model.classes), "unknown_rate": unknown / len(pairs), "skipped": len(labelled) - len(pairs)}


def score(pairs: Sequence[tuple[str, str]], classes: Iterable[str]) -> dict[str, Any]:
    """From (true, predicted) labels. The confusion is counted as confusion[true][predicted]."""
    columns = dict.fromkeys([*classes, *(predicted for _, predicted in pairs)], 0)
    confusion = {true: dict(columns) for true in dict.fromkeys(true for true, _ in pairs)}
    for true, predicted in pairs:
        confusion[true][predicted] += 1
    accuracy = sum(true == predicted for true, predicted in pairs) / len(pairs)
    return {"images": len(pairs), "accuracy": accuracy, "confusion": confusion}
