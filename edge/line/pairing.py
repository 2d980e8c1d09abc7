"""Which frame shows which part, when the controller triggers the camera over a wire."""

from edge.controller import Announced
from edge.outcome import Decision

_SLACK_NS = 3_000_000  # a part's time on the host's clock is late by the serial line's shortest delay


class Pairing:
    """Pairs by time, never by order, so a missed trigger or a stray frame cannot shift the parts after it.

    A frame goes to a part only if no other part could have triggered it.
    """

    def __init__(self, max_delay_ns: int, lost: Decision) -> None:
        self._max_delay_ns, self._lost = max_delay_ns, lost
        self._parts: list[Announced] = []
        self._frames: list[tuple[int, int, Decision]] = []

    def announce(self, part: Announced) -> None:
        self._parts.append(part)

    def add(self, decision: Decision, after_ns: int, before_ns: int) -> None:
        """A frame that reached the host at some time between these two."""
        self._frames.append((after_ns, before_ns, decision))

    def take(self, drained_at_ns: int) -> list[tuple[int, Decision]]:
        """The parts that can be answered, given that every frame up to this time has been added."""
        answers, unclaimed = [], []
        for frame in self._frames:
            after_ns, before_ns, decision = frame
            parts = [
                part for part in self._parts if after_ns - self._max_delay_ns <= part.at_ns <= before_ns + _SLACK_NS
            ]
            if len(parts) == 1:
                self._parts.remove(parts[0])
                answers.append((parts[0].part, decision))
            elif not parts and drained_at_ns - before_ns <= self._max_delay_ns:
                unclaimed.append(frame)  # its announcement may still be on the way
        self._frames = unclaimed
        while self._parts and drained_at_ns - self._parts[0].at_ns > self._max_delay_ns:
            answers.append((self._parts.pop(0).part, self._lost))
        return answers
