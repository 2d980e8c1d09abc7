"""Gives every detected part exactly one outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from edge.controller import Settled
from edge.outcome import Decision


@dataclass(frozen=True)
class Entry:
    part: int
    detected_at_ns: int
    decision: Decision
    latency_ns: int | None = None  # from the frame's arrival to the sort signal


class Ledger:
    """A part is open from when it is detected until the controller says where it went."""

    def __init__(self, first_part: int, failsafe_outlet: int, close: Callable[[Entry], None]) -> None:
        self.detected = 0
        self._first_part, self._failsafe_outlet, self._close = first_part, failsafe_outlet, close
        self._unanswered = Decision(failsafe_outlet, "late")
        self._open: dict[int, Entry] = {}

    def __contains__(self, part: int) -> bool:
        return part in self._open

    def detect(self, at_ns: int) -> int:
        """Open the next part, and return its number."""
        part = self._first_part + self.detected
        self._open[part] = Entry(part, at_ns, self._unanswered)
        self.detected += 1
        return part

    def decide(self, part: int, decision: Decision, now_ns: int) -> None:
        if entry := self._open.get(part):
            latency_ns = None if decision.received_ns is None else now_ns - decision.received_ns
            self._open[part] = Entry(part, entry.detected_at_ns, decision, latency_ns)

    def settle(self, settled: Settled) -> None:
        if not (entry := self._open.pop(settled.part, None)):
            return
        decision = entry.decision
        if settled.late and decision.outcome not in ("lost", "error"):
            decision = replace(decision, outlet=settled.outlet, outcome="late", reason="no verdict by the deadline")
        elif settled.outlet != decision.outlet:
            reason = f"sent to outlet {settled.outlet}, not {decision.outlet}"
            decision = replace(decision, outlet=settled.outlet, outcome="error", reason=reason)
        self._close(replace(entry, decision=decision))

    def abandon(self, reason: str) -> None:
        """The controller will say no more, so the parts on their way are lost."""
        for entry in self._open.values():
            lost = replace(entry.decision, outlet=self._failsafe_outlet, outcome="lost", reason=reason)
            self._close(replace(entry, decision=lost))
        self._open.clear()
