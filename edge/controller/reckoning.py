"""Places on the belt, for a controller that tells of none."""

from edge.controller import Moved, Triggered
from edge.station.line import LineSettings


class Reckoning:
    """Carriers are counted; everything else goes by the clock."""

    def __init__(self, line: LineSettings) -> None:
        self._line = line
        self._since_ns, self._since_mm = 0, 0.0

    def triggered(self, index: int, at_ns: int, timely: bool = True) -> Triggered:
        if self._line.pitch_mm:
            self._since_ns, self._since_mm = at_ns, index * self._line.pitch_mm
        return Triggered(index, at_ns, self._belt_mm(at_ns), timely)

    def moved(self, at_ns: int, moving: bool | None = None, blocked: bool = False) -> Moved:
        # Without the belt's speed, travel is a guess, and must raise no alarm.
        return Moved(at_ns, self._belt_mm(at_ns), moving if self._line.speed_mm_s else None, blocked)

    def _belt_mm(self, at_ns: int) -> float:
        return self._since_mm + (at_ns - self._since_ns) * self._line.nominal_mm_s / 1e9
