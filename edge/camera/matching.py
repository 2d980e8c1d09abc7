"""Which left and right image files belong together."""

import re
from pathlib import Path

from edge.errors import SortlineError
from edge.images import list_images

_SIDE = re.compile(r"left|right|(?<![a-z])(?:l|r|cam[012])(?![a-z0-9])|(?<![a-z])[lr](?=\d)")


def sides(folder: Path) -> tuple[Path, Path] | None:
    """A folder's `left` and `right` folders, in any letter case, if it has both."""
    found = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    return (found["left"], found["right"]) if {"left", "right"} <= found.keys() else None


def match_files(left: Path, right: Path) -> list[tuple[Path | None, Path | None]]:
    """By name, apart from the suffix and words for the side, so a missing file never shifts the ones after it."""
    lefts, rights = _by_name(left), _by_name(right)
    if not lefts.keys() & rights.keys():
        raise SortlineError(
            f"no picture in {left} has a namesake in {right}; name a pair alike, as 07.png, or left07 and right07"
        )
    return [(lefts.get(name), rights.get(name)) for name in sorted(lefts.keys() | rights.keys())]


def _by_name(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise SortlineError(f"{folder} is not a folder")
    named: dict[str, Path] = {}
    for path in list_images(folder):
        name = _SIDE.sub("", str(path.relative_to(folder).with_suffix("")).lower())
        if named.setdefault(name, path) != path:
            raise SortlineError(f"{named[name]} and {path} would pair with the same picture; rename or remove one")
    return named
