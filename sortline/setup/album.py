"""A class's folder of pictures, which only ever grows."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from pathlib import Path

from calib.pictures import convert
from edge.camera.matching import sides
from edge.errors import SortlineError
from edge.frame import Frame
from edge.images import list_images, write_image

_QUEUE_BYTES = 256 << 20


class Album:
    """A thread writes, so that the controller keeps hearing the host."""

    def __init__(self, folder: Path, pairs: bool) -> None:
        if folder.exists() and not folder.is_dir():
            raise SortlineError(f"{folder} is a file; give the class's folder, as in pictures/good")
        present, halves = (list_images(folder), sides(folder)) if folder.exists() else ([], None)
        if present and pairs != bool(halves):
            held = "pairs" if halves else "single pictures"
            raise SortlineError(f"{folder} holds {held}, and this station takes the other kind; give another folder")
        self._folders = (halves or (folder / "left", folder / "right")) if pairs else (folder,)
        for each in self._folders:
            each.mkdir(parents=True, exist_ok=True)
        self._numbers = count(1 + max((int(path.stem) for path in present if path.stem.isdecimal()), default=0))
        self._writer = ThreadPoolExecutor(1, "album")
        self._writing: deque[tuple[Future[None], int]] = deque()

    @property
    def has_room(self) -> bool:
        """Raises what a write has met with, such as a full disk."""
        while self._writing and self._writing[0][0].done():
            self._writing.popleft()[0].result()
        return sum(size for _, size in self._writing) < _QUEUE_BYTES

    def add(self, frames: Sequence[Frame]) -> None:
        """A picture, or a pair, whose pixels are the caller's no longer."""
        self._writing.append((self._writer.submit(self._write, frames), sum(frame.pixels.nbytes for frame in frames)))

    def close(self) -> None:
        self._writer.shutdown()
        for written, _ in self._writing:
            written.result()

    def _write(self, frames: Sequence[Frame]) -> None:
        paths = self._claim()
        try:
            for path, frame in zip(paths, frames, strict=True):
                write_image(path, convert(frame, "BGR") if frame.layout else frame.pixels)
        except BaseException:
            for path in paths:
                path.unlink()
            raise

    def _claim(self) -> list[Path]:
        """Empty files under a new name. Another capture may be filling the same folder."""
        while True:
            name = f"{next(self._numbers):06}.png"
            try:
                (self._folders[0] / name).touch(exist_ok=False)
            except FileExistsError:
                continue
            for other in self._folders[1:]:
                (other / name).touch(exist_ok=False)
            return [folder / name for folder in self._folders]
