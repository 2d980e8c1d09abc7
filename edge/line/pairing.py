"""Which frame shows which trigger, when the controller triggers the camera over a wire."""

import math
from collections import deque
from typing import Generic, TypeVar

from edge.controller import Triggered

Seen = TypeVar("Seen")
_SLACK_NS = 3_000_000  # a trigger's time on the host's clock is late by the serial line's shortest delay


class Pairing(Generic[Seen]):
    """Pairs by time, never by order, so a missed trigger or a stray frame cannot shift the parts after it.

    A frame goes to a trigger only if no other could have caused it.
    """

    def __init__(self, min_delay_ns: int, max_delay_ns: int) -> None:
        self._min_delay_ns, self._max_delay_ns = min_delay_ns, max_delay_ns
        self.waiting: deque[Triggered] = deque()
        self._given_up_ns = -math.inf  # the last trigger that was answered with no frame
        self._frames: deque[tuple[int, int, Seen]] = deque()

    def add(self, seen: Seen, after_ns: int, before_ns: int) -> None:
        """A frame that reached the host at some time between these two."""
        self._frames.append((after_ns - self._max_delay_ns, before_ns - self._min_delay_ns + _SLACK_NS, seen))

    def take(self, heard_ns: int, drained_ns: int) -> list[tuple[Triggered, Seen | None]]:
        """The triggers that can be answered, in order, given every trigger and every frame up to these two times."""
        answers: list[tuple[Triggered, Seen | None]] = []
        while self._frames and self._frames[0][1] <= heard_ns:
            earliest_ns, latest_ns, seen = self._frames.popleft()
            causes = [each for each in self.waiting if earliest_ns <= each.latest_ns and each.at_ns <= latest_ns]
            if len(causes) == 1 and causes[0].timely and self._given_up_ns < earliest_ns:
                while (trigger := self.waiting.popleft()) is not causes[0]:
                    answers.append((trigger, None))
                answers.append((trigger, seen))
        hopeless_ns = min(drained_ns - self._max_delay_ns, self._frames[0][0] if self._frames else drained_ns)
        while self.waiting and (self.waiting[0].latest_ns < hopeless_ns or not self.waiting[0].timely):
            answers.append((trigger := self.waiting.popleft(), None))
            self._given_up_ns = trigger.latest_ns
        return answers
