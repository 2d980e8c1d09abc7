"""Labelled pictures: a folder for each class. In it, a folder named `part-...` holds the views of one part."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from edge.camera.matching import match_files, sides
from edge.errors import SortlineError, UnreadableImageError
from edge.frame import Array, Frame
from edge.images import is_hidden, list_images, read_frame, write_image
from edge.settings import is_plain

MAX_VIEWS = 256
_PART, _POCKET = "part-", "pocket-"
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

    @property
    def has_views(self) -> bool:
        """Whether some part has several."""
        return any(len(by_part(paths)) < len(paths) for paths in self.pictures.values())

    @property
    def is_of_pockets(self) -> bool:
        """Whether `write_parts` made it, so that each picture is a whole pocket."""
        return all(path.name.startswith(_POCKET) and part_of(path) != path for path, _ in self.labelled())


def part_of(path: Path) -> Path:
    """The folder of views that a picture is in; or the picture itself, which is then a part of its own."""
    return path.parent if path.parent.name.lower().startswith(_PART) else path


def by_part(paths: Iterable[Path]) -> list[list[Path]]:
    parts: dict[Path, list[Path]] = {}
    for path in paths:
        parts.setdefault(part_of(path), []).append(path)
    return list(parts.values())


def write_parts(folder: Path, parts: Iterable[Sequence[Array]]) -> int:
    """Add each part's pockets to a class's folder, after those that it has. Gives how many."""
    taken = (path.name.removeprefix(_PART) for path in folder.glob(f"{_PART}*"))
    last, count = max((int(name) for name in taken if name.isdecimal()), default=0), 0
    for count, views in enumerate(parts, 1):
        (part := folder / f"{_PART}{last + count:05}").mkdir(parents=True)
        for number, view in enumerate(views, 1):
            write_image(part / f"{_POCKET}{number:02}.png", view)
    return count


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
        if not is_plain(label):
            raise SortlineError(f"the folder name {sub.name!r} is not plain UTF-8 text; rename it")
        if halves := sides(sub):
            pairs = {left or right: left and right for left, right in match_files(*halves)}
            paths = [path for path in pairs if path]
            rights |= {path: pairs[path] for path in paths}
        elif (paths := list_images(sub)) and stereo:
            raise SortlineError(f"{stereo[0]} holds pairs, but {sub} has no left and right folders; give it both")
        if paths and part_of(sub / "view") == sub:
            raise SortlineError(f"{sub} is named as a part, not a class; put it in its class's folder, or rename it")
        if len(most := max(by_part(paths), key=len, default=[])) > MAX_VIEWS:
            raise SortlineError(f"{most[0].parent} holds over {MAX_VIEWS} views; rename it if they are not of one part")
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
