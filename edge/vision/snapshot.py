"""A part's own pixels, kept after its frame has gone: to show it, and to teach from it."""

from dataclasses import dataclass, replace

from edge.frame import Box, Frame
from edge.vision.locate import Region
from edge.vision.prepare import Windows


@dataclass(frozen=True)
class Snapshot:
    """The region's boxes are in the snapshot's own pixels. Its sizes are still shares of the whole frame."""

    frame: Frame
    region: Region
    right: Frame | None = None  # a pair is kept whole, as its rig needs


def snapshot(frame: Frame, region: Region) -> Snapshot:
    window = Windows([(frame, region.crop)], 1)
    crop = Box(*window.rows[0][4:])
    box = region.box._replace(x=region.box.x + crop.x - region.crop.x, y=region.box.y + crop.y - region.crop.y)
    return Snapshot(Frame(window.pixels[0].copy(), frame.layout), replace(region, box=box, crop=crop))
