"""The ways in which a sensor's parts get their frames. Each gives one decision a part."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

from edge.camera import Camera
from edge.controller import Announced
from edge.line.ledger import Ledger
from edge.line.pairing import Pairing
from edge.outcome import Decision

# Waits this many seconds for a frame, and decides on it. None if no frame came.
Look = Callable[[float], Decision | None]
Answers = Iterator[tuple[int, Decision]]

_IDLE_S = 0.02  # the longest wait: heartbeats and signals are attended to in between
_FRAME_TIMEOUT_S = 0.5


class Trigger(Protocol):
    patience_s: float  # how long the loop may wait for the controller

    def announce(self, part: Announced) -> None: ...

    def answer(self, accepting: bool) -> Answers:
        """Do a short piece of work. Unless `accepting`, find no new parts."""


class OnAnnouncement:
    """The host takes a picture when the controller announces a part."""

    def __init__(self, camera: Camera, look: Look, lost: Callable[[str], Decision], max_delay_ns: int) -> None:
        self._camera, self._look, self._lost, self._max_delay_ns = camera, look, lost, max_delay_ns
        self._waiting: deque[Announced] = deque()
        self.patience_s = _IDLE_S

    def announce(self, part: Announced) -> None:
        self._waiting.append(part)

    def answer(self, accepting: bool) -> Answers:
        if self._waiting:
            part = self._waiting.popleft()
            if self._camera.live and (self._waiting or time.monotonic_ns() - part.at_ns > self._max_delay_ns):
                yield part.part, self._lost("it had left the camera's view")
            else:
                self._camera.trigger()
                yield part.part, self._look(_FRAME_TIMEOUT_S) or self._lost("the camera sent no frame")
        self.patience_s = 0 if self._waiting else _IDLE_S


class OnWire:
    """The controller triggers the camera itself, and announces the part."""

    patience_s = 0.0

    def __init__(self, look: Look, lost: Callable[[str], Decision], max_delay_ns: int) -> None:
        self._look = look
        self._pairing = Pairing(max_delay_ns, lost("no frame could be matched to it"))
        self._drained_at_ns = time.monotonic_ns()
        self._wait_s = 0.0

    def announce(self, part: Announced) -> None:
        self._pairing.announce(part)

    def answer(self, accepting: bool) -> Answers:
        # Frames are paired one turn of the loop after they come, when the controller has been heard again.
        if answers := self._pairing.take(self._drained_at_ns):
            yield from answers
        asked_at_ns = time.monotonic_ns()
        if decision := self._look(self._wait_s):
            self._pairing.add(decision, self._drained_at_ns, decision.received_ns or time.monotonic_ns())
        else:
            self._drained_at_ns = asked_at_ns
        self._wait_s = 0 if decision else _IDLE_S / 4


class OnFrame:
    """The controller announces nothing, so each frame is a part: a wired camera's, or the next file."""

    def __init__(self, camera: Camera, look: Look, ledger: Ledger, per_second: float | None) -> None:
        self._camera, self._look, self._ledger = camera, look, ledger
        self._pitch_s = 1 / per_second if per_second else 0.0
        self._due_at: float | None = None
        self.patience_s = 0.0

    def announce(self, part: Announced) -> None:
        raise AssertionError("this trigger is for controllers that announce nothing")

    def answer(self, accepting: bool) -> Answers:
        self._due_at = self._due_at or time.monotonic()
        if accepting and time.monotonic() >= self._due_at:
            self._due_at += self._pitch_s
            self._camera.trigger()
            if decision := self._look(_IDLE_S if self._camera.live else _FRAME_TIMEOUT_S):
                yield self._ledger.detect(time.monotonic_ns()), decision
        self.patience_s = min(max(self._due_at - time.monotonic(), 0), _IDLE_S)
