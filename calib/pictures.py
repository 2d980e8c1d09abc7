"""Pictures of a board from folders, left and right paired by name."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2

from edge.errors import SortlineError
from edge.frame import Array, Frame, Layout
from edge.images import list_images, read_frame

Dropped = dict[str, str]  # why each view was left out, by name
_SIDES = {"left", "right", "l", "r"}


@dataclass(frozen=True)
class Take:
    """What the cameras saw at one moment. Files are read on demand, since they may not all fit in memory."""

    name: str
    read: Callable[[], list[Array]]  # a grey picture for each camera


def convert(frame: Frame, to: str) -> Array:
    """A copy in "GRAY" or "BGR"."""
    layout = {Layout.MONO: "GRAY", Layout.BGR: "BGR", Layout.RGB: "RGB"}.get(frame.layout, f"Bayer{frame.layout.name}")
    return frame.pixels.copy() if layout == to else cv2.cvtColor(frame.pixels, getattr(cv2, f"COLOR_{layout}2{to}"))


def from_folders(folders: Sequence[Path], bits: int | None) -> tuple[list[Take], Dropped]:
    names = [[path.relative_to(folder).as_posix() for path in list_images(folder)] for folder in folders]
    for folder, found in zip(folders, names, strict=True):
        if not found:
            raise SortlineError(f"there are no images in {folder}; it should hold JPEG, PNG, BMP, TIFF or WebP files")
    groups: Sequence[tuple[str, ...]] = pair(*names) if len(names) == 2 else [(name,) for name in names[0]]
    dropped = {
        name: f"nothing in {folders[1 - side]} goes with it"
        for side, found in enumerate(names)
        for name in sorted(set(found) - {group[side] for group in groups})
    }

    def read(group: tuple[str, ...]) -> list[Array]:
        return [convert(read_frame(folder / name, bits), "GRAY") for folder, name in zip(folders, group, strict=True)]

    return [Take(" + ".join(dict.fromkeys(group)), partial(read, group)) for group in groups], dropped


def pair(left: list[str], right: list[str]) -> list[tuple[str, str]]:
    """By the names, never by their order: one missing file would shift every pair after it."""
    best: list[tuple[str, str]] = []
    for keys in (list, _without_side, _what_varies):
        lefts, rights = (dict(zip(keys(names), names, strict=True)) for names in (left, right))
        pairs = [(name, rights[key]) for key, name in lefts.items() if key in rights]
        if len(pairs) > len(best) and (len(lefts), len(rights)) == (len(left), len(right)):
            best = pairs
    if not best:
        raise SortlineError(
            f"the left and right pictures cannot be paired by name ({left[0]}, {right[0]}); "
            "give both pictures of a pair the same name or number"
        )
    return best


def _words(name: str) -> list[str]:
    return [word.lstrip("0") for word in re.findall(r"\d+|[^\W\d_]+", name.rpartition(".")[0].lower())]


def _without_side(names: list[str]) -> list[str]:
    return [" ".join(word for word in _words(name) if word not in _SIDES) for name in names]


def _what_varies(names: list[str]) -> list[str]:
    """Without what all of a folder's names share, such as a camera's number."""
    words = [list(enumerate(_words(name))) for name in names]
    shared = set(words[0]).intersection(*words)
    return [" ".join(word for place, word in name if (place, word) not in shared) for name in words]
