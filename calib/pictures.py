"""Pictures of a board from folders, left and right paired by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edge.camera.matching import match_files
from edge.frame import Array
from edge.images import convert, read_frame, require_images

Dropped = dict[str, str]  # why each view was left out, by name


@dataclass(frozen=True)
class Take:
    """What the cameras saw at one moment. Files are read on demand, since they may not all fit in memory."""

    name: str
    read: Callable[[], list[Array]]  # a grey picture for each camera


def from_folders(folders: Sequence[Path], bits: int | None) -> tuple[list[Take], Dropped]:
    groups: Sequence[tuple[Path | None, ...]]
    groups = match_files(*folders) if len(folders) == 2 else [(path,) for path in require_images(folders[0])]

    def read(paths: list[Path]) -> list[Array]:
        return [convert(read_frame(path, bits), "GRAY") for path in paths]

    takes, dropped = [], {}
    for group in groups:
        names = [path.relative_to(folder).as_posix() for folder, path in zip(folders, group, strict=True) if path]
        if None in group:
            dropped[names[0]] = f"nothing in {folders[group.index(None)]} goes with it"
        else:
            takes.append(Take(" + ".join(dict.fromkeys(names)), partial(read, [path for path in group if path])))
    return takes, dropped
