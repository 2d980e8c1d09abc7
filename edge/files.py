"""Write a file whole or not at all."""

import io
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge.errors import SortlineError


def check_writable(path: Path) -> None:
    """Say now what would stop `write_whole`, before the work that leads up to it."""
    if path.exists() and not path.is_file():  # as root, even /dev/null could be replaced
        raise SortlineError(f"{path} is a {'folder' if path.is_dir() else 'device or a pipe'}; give a file name")
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise SortlineError(f"cannot write {path}: the folder {path.parent} is missing or read-only")


def write_whole(path: Path, content: bytes) -> None:
    check_writable(path)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Make its files' names survive a power cut."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


@contextmanager
def writing_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        yield archive
    write_whole(path, content.getvalue())


def cache_folder(name: str) -> Path:
    """For what can be made again. `SORTLINE_CACHE` moves it."""
    root = os.environ.get("SORTLINE_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "sortline"
    folder = Path(root).expanduser() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
