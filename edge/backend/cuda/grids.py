"""How many threads each kernel runs on, given its primitive's arguments."""

from collections.abc import Callable
from typing import NamedTuple

from edge.backend import Buffer


class Grid(NamedTuple):
    blocks: tuple[int, int, int]
    threads: tuple[int, int, int]


def tiles(planes: Buffer, *, together: int = 1, rows: int = 1, columns: int = 1) -> Grid:
    """A thread for every `rows` x `columns` elements of every `together` planes."""
    depth, height, width = planes.shape
    return Grid((-(-width // (32 * columns)), -(-height // (8 * rows)), depth // together), (32, 8, 1))


GRIDS: dict[str, Callable[..., Grid]] = {
    "push": lambda host, device: Grid((128, 1, 1), (256, 1, 1)),
    "crop": lambda inbox, matrix, planes: tiles(planes, together=len(matrix) // 3),
    "unpack": lambda image, matrix, planes: tiles(planes, together=planes.shape[0]),
    "pack": lambda planes, *_: tiles(planes, together=planes.shape[0]),
    "to_rgb": lambda planes, matrix, images: tiles(planes, together=len(matrix) // 3),
    "analyse": lambda planes, lo, hi, low, details: tiles(low),
    "estimate_noise": lambda low, details, sigmas: Grid((low.shape[0], 1, 1), (256, 1, 1)),
    "shrink": lambda details, *_: tiles(details, rows=4),
    "synthesise": lambda low, details, lo, hi, planes: tiles(planes, rows=2, columns=2),
}
