from pathlib import Path
from typing import Annotated

import typer

from edge.errors import SortlineError, UnreadableImageError
from sortline.cli.options import Backend, Bits, Json, Model, report


def classify(
    model: Model,
    images: Annotated[list[Path], typer.Argument(help="Files or folders.")],
    backend: Backend = "auto",
    bits: Bits = None,
    as_json: Json = False,
) -> None:
    """Give the line's verdict on each picture."""
    from edge.images import list_images, read_frame
    from sortline.loading import load

    paths = []
    for given in images:
        if not given.exists():
            raise SortlineError(f"{given} does not exist")
        if not (found := list_images(given) if given.is_dir() else [given]):
            raise SortlineError(f"there are no images in {given}")
        paths += found
    inspector, unreadable = load(model, backend), []
    for path in paths:
        row: dict[str, object] = {"path": str(path), "label": None, "confidence": 0.0, "unknown": True}
        try:
            part = inspector.classify(read_frame(path, bits or inspector.manifest.bits))
        except UnreadableImageError as error:
            unreadable.append(error)
            report(row | {"reason": "unreadable", "box": None}, f"{path}: unreadable", as_json)
            continue
        row |= {
            "label": part.label,
            "confidence": part.confidence,
            "unknown": part.unknown,
            "reason": part.reason,
            "box": part.box,
        }
        verdict = f"unknown ({part.reason})" if part.unknown else f"{part.label} {part.confidence:.2f}"
        report(row, f"{path}: {verdict}", as_json)
    if unreadable:
        raise SortlineError(str(unreadable[0]) + (f"; so are {len(unreadable) - 1} more" if unreadable[1:] else ""))
