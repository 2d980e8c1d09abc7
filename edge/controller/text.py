"""One line of text a part, for the sketches and PLCs that users already have. Nothing is acknowledged."""

import string
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from edge.controller import Event, Moved, Order, Settled
from edge.controller.port import Port
from edge.outcome import Decision

_BOOT_S = 2.0


def render(template: str, part: int, decision: Decision) -> bytes:
    # A controller that switches on the label must never read "good" for a part that was not sorted.
    seen = decision.seen if decision.outcome == "sorted" else None
    label, confidence = (seen.label or "", seen.confidence) if seen else (decision.outcome, 0.0)
    fields = {"outlet": decision.outlet, "label": label, "confidence": confidence, "outcome": decision.outcome}
    return template.format(part=part, **fields).encode()


def check_template(template: str) -> str:
    known = {"part", "outlet", "label", "confidence", "outcome"}
    names = {name for _, name, _, _ in string.Formatter().parse(template) if name is not None}
    if names - known or not names & {"outlet", "label"}:
        raise ValueError("it needs {outlet} or {label}, and may have {part}, {confidence} and {outcome}")
    if "\\n" in template or "\\r" in template:
        raise ValueError("in single quotes, \\n is not a line break; use double quotes")
    render(template, 1, Decision(0, "lost"))
    return template


class TextController:
    def __init__(self, connect: Callable[[], Port], template: str, mm_s: float) -> None:
        self._connect, self._template, self._mm_s = connect, template, mm_s
        self._port: Port | None = None
        self._sent: list[Event] = []
        self._ready_at = 0.0
        self.permitted = False

    @property
    def ready(self) -> bool:
        return self._port is not None and time.monotonic() >= self._ready_at

    def open(self) -> None:
        self._port = self._connect()
        # Opening a USB port resets an Arduino, and what is sent while it starts would be lost.
        resets = Path(self._port.name).resolve().name.startswith(("ttyACM", "ttyUSB"))
        self._ready_at = time.monotonic() + _BOOT_S * resets

    def poll(self, timeout_s: float) -> list[Event]:
        assert self._port
        events, self._sent = self._sent, []
        if not events:
            self._port.read(timeout_s)  # whatever the controller prints is dropped; this notices a hang-up
        now_ns = time.monotonic_ns()
        return [*events, Moved(now_ns, now_ns * self._mm_s / 1e9)]

    def start(self) -> None:
        self.permitted = True

    def halt(self) -> None:
        self.permitted = False

    def send(self, index: int | None, orders: Sequence[Order]) -> None:
        assert self._port
        self._port.write(b"".join(render(self._template, order.part, order.decision) for order in orders))
        self._sent += [Settled(order.part) for order in orders]

    def vouch(self, belt_mm: float) -> None:
        """Text has no word for it."""

    def fire(self, gate: int) -> None:
        """Text has no word for it."""

    def close(self) -> None:
        if self._port:
            self._port.close()
        self._port, self.permitted = None, False
