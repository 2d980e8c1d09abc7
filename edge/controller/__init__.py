"""The link to the conveyor's controller."""

from dataclasses import dataclass
from typing import Protocol

from edge.outcome import Decision


@dataclass(frozen=True)
class Announced:
    """A part broke the photo-eye, at this time on the host's clock."""

    part: int
    at_ns: int


@dataclass(frozen=True)
class Settled:
    """The controller has sent a part to this outlet. If it is `late`, it had no verdict in time."""

    part: int
    outlet: int
    late: bool = False


Event = Announced | Settled


class Controller(Protocol):
    @property
    def stopped(self) -> bool:
        """Whether every part is settled, after `stop`."""

    def poll(self, timeout_s: float) -> list[Event]:
        """What has happened, waiting at most this long for it. Raises LineFaultError when the link fails."""

    def send(self, part: int, decision: Decision) -> None: ...

    def stop(self) -> None:
        """Take no new parts. May be called again and again."""
