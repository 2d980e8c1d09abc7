"""What a finder makes of a frame. Places are shares of the frame, with the belt running from 0 to 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from edge.frame import Box, Frame
from edge.vision.locate import Region


class Detection(NamedTuple):
    """The box around as much of a part as the frame shows."""

    along: float  # its centre
    across: float  # from the frame's top, or from its left where the belt runs up or down
    length: float
    width: float
    several: bool = False  # it looks like parts that could not be told apart
    cut: bool = False  # by the end of the belt's part of the picture, where that is not the frame's edge

    def box(self, frame: Frame, direction: str) -> Box:
        along = 1 - self.along if direction in ("left", "up") else self.along
        spans = (along - self.length / 2, self.length), (self.across - self.width / 2, self.width)
        (x, width), (y, height) = spans if direction in ("left", "right") else spans[::-1]
        rows, columns = frame.pixels.shape[:2]
        return Box(round(x * columns), round(y * rows), round(width * columns), round(height * rows))


@dataclass(frozen=True)
class Sight:
    detections: Sequence[Detection] = ()
    blind: str | None = None  # why this frame cannot show parts
    learning: bool = False  # the belt is not known yet, so some parts may be missing


class CutOut(NamedTuple):
    """Where the model is to look: in the frame itself, or in a copy of a part's pixels without its neighbours."""

    picture: Frame
    region: Region
    in_frame: Region | None = None  # if the picture is a copy


class Finder(Protocol):
    def find(self, frame: Frame, travel: float, clock_s: float) -> Sight:
        """`travel` is how far the belt was last seen to move between two frames."""

    def cut_out(self, frame: Frame, index: int) -> CutOut:
        """One of the last frame's detections."""
