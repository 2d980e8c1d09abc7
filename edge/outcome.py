"""What is known of a part: what it looks like, where it should go, and where it went."""

from dataclasses import dataclass
from typing import Literal

from edge.frame import Box

Outcome = Literal["sorted", "unknown", "late", "lost", "error"]
Doubt = Literal[
    "unlike anything taught",
    "cut by the frame's edge",
    "several parts",
    "no part found",
    "not a number",
    "unreadable",
    "seen by one camera only",
    "the views disagree",
    "its size could not be measured",
]
SIZES = ("length_mm", "width_mm", "height_mm")


@dataclass(frozen=True)
class Part:
    """A part in a frame. With a `reason` it is unknown: `label` is only the nearest class, and `confidence` is 0."""

    label: str | None
    confidence: float
    box: Box | None
    reason: Doubt | None = None
    length_mm: float | None = None
    width_mm: float | None = None
    height_mm: float | None = None

    @property
    def unknown(self) -> bool:
        return self.reason is not None


@dataclass(frozen=True)
class Decision:
    outlet: int
    outcome: Outcome
    reason: str | None = None
    seen: Part | None = None
    source: str | None = None  # the file that the frame came from
    received_ns: int | None = None  # when the frame reached the host
