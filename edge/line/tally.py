"""Running totals of a line, in memory that does not grow with time."""

import time
from collections import Counter
from typing import Any, get_args

from edge.clock import Clock
from edge.line.ledger import Entry
from edge.outcome import Outcome

RECENT_S = 120


class Tally:
    def __init__(self, now: Clock = time.monotonic_ns) -> None:
        self._now, self._first_s = now, now() // 10**9
        self.parts = 0
        self.empty = 0  # carriers, which are no parts
        self.outcomes = Counter(dict.fromkeys(get_args(Outcome), 0))
        self.outlets: Counter[int] = Counter()
        self.labels: Counter[str] = Counter()  # of the parts that were sorted
        self._latencies_ms: Counter[float] = Counter()
        self._seconds = [(0, 0, 0.0)] * RECENT_S  # a ring of: which second, its parts, and their longest latency

    def add(self, entry: Entry) -> None:
        decision, latency_ms = entry.decision, float(f"{(entry.latency_ns or 0) / 1e6:.3g}")
        self.parts += 1
        self.outcomes[decision.outcome] += 1
        self.outlets[decision.outlet] += 1
        if decision.outcome == "sorted" and decision.seen and decision.seen.label:
            self.labels[decision.seen.label] += 1
        if entry.latency_ns is not None:
            self._latencies_ms[latency_ms] += 1
        second = self._now() // 10**9  # not when it was detected: the last seconds would lack the parts on their way
        parts, longest_ms = self._second(second)
        self._seconds[second % RECENT_S] = second, parts + 1, max(longest_ms, latency_ms)

    def latency_ms(self, quantile: float) -> float | None:
        """To three figures."""
        counts = dict(self._latencies_ms)  # a copy, since the loop may be adding to it
        rank = quantile * sum(counts.values())
        for latency_ms in sorted(counts):
            rank -= counts[latency_ms]
            if rank <= 0:
                return latency_ms
        return None

    def recent(self) -> list[tuple[int, float]]:
        """For each of the last whole seconds: the parts settled in it, and their longest latency in milliseconds."""
        now_s = self._now() // 10**9
        return [self._second(second) for second in range(max(self._first_s, now_s - RECENT_S) + 1, now_s)]

    def summary(self) -> dict[str, Any]:
        return {
            "parts": self.parts,
            "empty_carriers": self.empty,
            "outcomes": dict(self.outcomes),
            "outlets": {str(outlet): count for outlet, count in sorted(dict(self.outlets).items())},
            "latency_ms": {"p50": self.latency_ms(0.5), "p99": self.latency_ms(0.99)},
        }

    def _second(self, second: int) -> tuple[int, float]:
        held, parts, longest_ms = self._seconds[second % RECENT_S]
        return (parts, longest_ms) if held == second else (0, 0.0)
