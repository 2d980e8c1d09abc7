"""Tells a blind station from an idle one."""

from edge.controller import Moved
from edge.outcome import Decision
from edge.station.line import LineSettings

_MISSED_PITCHES = 10


class Watch:
    def __init__(self, line: LineSettings) -> None:
        self._line = line
        self._max_quiet_mm = line.max_empty_mm or (line.pitch_mm and _MISSED_PITCHES * line.pitch_mm)
        self.reset()

    @property
    def trouble(self) -> str | None:
        if self._run >= self._line.max_failsafe_run:
            run = f"{self._line.max_failsafe_run} parts in a row could not be sorted ({self._why})"
            return f"{run}; check the lamp, the lens and the model"
        if self._blocked_mm > self._line.max_blocked_mm:
            return (
                f"the photo-eye stayed blocked for {self._line.max_blocked_mm:g} mm of belt; clean it, or clear the jam"
            )
        if self._max_quiet_mm and self._quiet_mm > self._max_quiet_mm:
            return f"nothing was detected on {self._max_quiet_mm:g} mm of belt; check the photo-eye and the feed"
        return None

    def reset(self) -> None:
        self._run = 0
        self._why: str | None = None
        self._blocked_mm = self._quiet_mm = 0.0
        self._last_mm: float | None = None

    def judged(self, decision: Decision) -> None:
        self._run = 0 if decision.outcome == "sorted" else self._run + 1
        if self._run <= self._line.max_failsafe_run:
            self._why = decision.reason

    def detected(self) -> None:
        self._blocked_mm = self._quiet_mm = 0.0

    def moved(self, moved: Moved) -> None:
        travel_mm = max(0, moved.belt_mm - self._last_mm) if moved.moving and self._last_mm is not None else 0
        self._last_mm = moved.belt_mm
        self._quiet_mm += travel_mm
        self._blocked_mm = self._blocked_mm + travel_mm if moved.blocked and self._line.trigger != "vision" else 0
