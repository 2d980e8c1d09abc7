"""One line of text a part, for the sketches and PLCs that users already have. Nothing is acknowledged."""

import string
import time
from pathlib import Path

from edge.controller import Event, Settled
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
    def __init__(self, port: Port, template: str) -> None:
        self._port, self._template = port, template
        self._sent: list[Event] = []
        self._stopping = False
        # Opening a USB port resets an Arduino, and what is sent while it starts would be lost.
        if Path(port.name).resolve().name.startswith(("ttyACM", "ttyUSB")):
            time.sleep(_BOOT_S)

    @property
    def stopped(self) -> bool:
        return self._stopping and not self._sent

    def poll(self, timeout_s: float) -> list[Event]:
        events, self._sent = self._sent, []
        if not events:
            self._port.read(timeout_s)  # whatever the controller prints is dropped; this notices a hang-up
        return events

    def send(self, part: int, decision: Decision) -> None:
        self._port.write(render(self._template, part, decision))
        self._sent.append(Settled(part, decision.outlet))

    def stop(self) -> None:
        self._stopping = True
