"""Running totals of a line, in memory that does not grow with time."""

from collections import Counter
from typing import Any, get_args

from edge.line.ledger import Entry
from edge.outcome import Outcome


class Tally:
    def __init__(self) -> None:
        self.parts = 0
        self.empty = 0  # carriers, which are no parts
        self.outcomes = Counter(dict.fromkeys(get_args(Outcome), 0))
        self.outlets: Counter[int] = Counter()
        self._latencies_ms: Counter[float] = Counter()

    def add(self, entry: Entry) -> None:
        self.parts += 1
        self.outcomes[entry.decision.outcome] += 1
        self.outlets[entry.decision.outlet] += 1
        if entry.latency_ns is not None:
            self._latencies_ms[float(f"{entry.latency_ns / 1e6:.3g}")] += 1

    def latency_ms(self, quantile: float) -> float | None:
        """To three figures."""
        counts = sorted(dict(self._latencies_ms).items())  # a copy, since the loop may be adding to it
        rank = quantile * sum(count for _, count in counts)
        for latency_ms, count in counts:
            rank -= count
            if rank <= 0:
                return latency_ms
        return None

    def summary(self) -> dict[str, Any]:
        return {
            "parts": self.parts,
            "empty_carriers": self.empty,
            "outcomes": dict(self.outcomes),
            "outlets": {str(outlet): count for outlet, count in sorted(dict(self.outlets).items())},
            "latency_ms": {"p50": self.latency_ms(0.5), "p99": self.latency_ms(0.99)},
        }
