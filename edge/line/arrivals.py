"""When a frame reached the host, however long it then waited to be read."""

from edge.camera import Missed, Shot
from edge.camera.reopening import ReopeningCamera
from edge.clock import Clock, RemoteClock

_JITTER_NS = 1_000_000
_PROMPT_NS = 20_000_000
_PATIENCE_NS = 100_000_000


class Arrivals:
    """The camera's own time stamps tell. Without them, it was some time since the queue was last found empty."""

    def __init__(self, camera: ReopeningCamera, now: Clock) -> None:
        self._camera, self._now = camera, now
        self.drained_ns = self._empty_ns = now()  # every frame up to here has been read; the queue was last empty
        self._clock, self._opening, self._stamps = RemoteClock(), camera.openings, 0

    def grab(self, timeout_s: float) -> tuple[Shot | Missed, int, int] | None:
        """A frame, and the earliest and the latest time that it can have come."""
        asked_ns = self._now()
        shot = self._camera.grab(timeout_s)
        if shot is None:
            # A stamped frame can be placed however late it comes, so it is waited for.
            self.drained_ns = max(self.drained_ns, asked_ns - _PATIENCE_NS * bool(self._stamps))
            self._empty_ns = asked_ns
            return None
        if self._opening != self._camera.openings:
            self._clock, self._opening, self._stamps = RemoteClock(), self._camera.openings, 0
        now_ns = self._now()
        if isinstance(shot, Missed) or shot.exposed_at_ns is None:
            return shot, self._empty_ns, now_ns
        at_ns = self._clock.observe(shot.exposed_at_ns, now_ns)
        self._stamps += now_ns - self._empty_ns < _PROMPT_NS  # the fit is good once one frame was read promptly
        after_ns = at_ns - _JITTER_NS if self._stamps else self._empty_ns
        self.drained_ns = max(self.drained_ns, after_ns)
        return shot, after_ns, at_ns
