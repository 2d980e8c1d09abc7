"""Labelled pictures: a folder for each class."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from edge.camera.matching import match_files, sides
from edge.errors import SortlineError, UnreadableImageError
from edge.frame import Frame
from edge.images import is_hidden, list_images, read_frame

_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class Dataset:
    folder: Path
    pictures: dict[str, list[Path]]  # by class, in the order in which they seem to have been taken
    rights: dict[Path, Path | None] = field(default_factory=dict)  # of a stereo set, for each left picture

    def frames(self, path: Path, bits: int | None) -> list[Frame]:
        """The picture, or the pair that it is the left one of."""
        if not self.rights:
            return [read_frame(path, bits)]
        if not (right := self.rights[path]):
            raise UnreadableImageError(f"{path} has no partner from the other camera")
        return [read_frame(path, bits), read_frame(right, bits)]

    @property
    def classes(self) -> list[str]:
        return list(self.pictures)

    def labelled(self) -> list[tuple[Path, str]]:
        return [(path, label) for label, paths in self.pictures.items() for path in paths]


def find_splits(folder: Path) -> dict[str, Path]:
    """The train, val and test folders, if the pictures are split that way."""
    if not folder.is_dir():
        raise SortlineError(f"{folder} is not a folder; give one that holds a folder of pictures for each class")
    return {
        _SPLITS[name]: sub for sub in _subfolders(folder) if (name := sub.name.lower()) in _SPLITS and _subfolders(sub)
    }


def read_dataset(folder: Path, purpose: Literal["train", "test"]) -> Dataset:
    if splits := find_splits(folder):
        wanted = ("train",) if purpose == "train" else ("test", "val", "train")
        if not (present := [splits[name] for name in wanted if name in splits]):
            raise SortlineError(f"{folder} is split, but has no train folder; name the folder to train on")
        folder = present[0]
    pictures: dict[str, list[Path]] = {}
    rights: dict[Path, Path | None] = {}
    stereo = [sub for sub in _subfolders(folder) if sides(sub)]
    for sub in _subfolders(folder):
        # macOS spells accents as separate characters, which no one types.
        label = unicodedata.normalize("NFC", sub.name)
        if any(unicodedata.category(character) in ("Cc", "Cs") for character in label):
            raise SortlineError(f"the folder name {sub.name!r} is not plain UTF-8 text; rename it")
        if halves := sides(sub):
            pairs = {left or right: left and right for left, right in match_files(*halves)}
            paths = [path for path in pairs if path]
            rights |= {path: pairs[path] for path in paths}
        elif (paths := list_images(sub)) and stereo:
            raise SortlineError(f"{stereo[0]} holds pairs, but {sub} has no left and right folders; give it both")
        pictures.setdefault(label, []).extend(sorted(paths, key=_counting_order))
    if not any(pictures.values()):
        raise SortlineError(
            f"{folder} has no class folders with pictures; put each class in its own, as in {folder / 'good'}"
        )
    return Dataset(folder, pictures, rights)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_hidden(path.name))


def _counting_order(path: Path) -> list[int | str]:
    """img2 before img10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", str(path)))]
