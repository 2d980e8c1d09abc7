"""What waits to be written to records.db, and the writing of it."""

import json
import sqlite3
from collections import Counter, deque
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from typing import Any, NamedTuple

from edge.line.ledger import Entry
from edge.outcome import SIZES
from edge.records.tables import COLUMNS, storable, used_bytes

MAX_ROWS = 50_000
_MAX_NOTES = 1000
_PRUNE_ROWS = 500
_QUOTA_PER_NOTE = 1000  # bytes: the audit log takes about a fifth at most
_PARTS = f"INSERT INTO parts ({', '.join(COLUMNS)}) VALUES ({', '.join('?' * len(COLUMNS))})"
_COUNTS = "INSERT INTO counts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET parts = parts + excluded.parts"
_PERIODS = """
    INSERT INTO periods VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    first_time = min(first_time, excluded.first_time), last_time = max(last_time, excluded.last_time),
    first_part = min(first_part, excluded.first_part), last_part = max(last_part, excluded.last_part)
"""
_NO_PART = 2**62


class Note(NamedTuple):
    """A line of the audit log."""

    time: float
    who: str
    action: str
    text: str
    model: str | None


def shift_of(unix_s: float, starts: Sequence[time]) -> str:
    """A shift is named after its start, in local time."""
    now = datetime.fromtimestamp(unix_s)
    begun = [datetime.combine(now.date() - timedelta(start > now.time()), start) for start in starts]
    return max(begun).isoformat(" ", "minutes")


class Backlog:
    """Rows past the limit are dropped, but they are still counted in their shift and lot."""

    def __init__(self, shifts: Sequence[time], quota_bytes: float) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self.notes: deque[Note] = deque(maxlen=_MAX_NOTES)
        self.state: dict[str, str | None] = {}
        self.dropped = 0
        self._counts: Counter[tuple[Any, ...]] = Counter()
        self._spans: dict[tuple[str, str], tuple[float, float, int, int]] = {}
        self._shifts, self._quota_bytes = shifts, quota_bytes
        self._minute, self._shift = -1.0, ""

    def __bool__(self) -> bool:
        return bool(self._counts or self.notes or self.state)

    def add(self, entry: Entry, unix_s: float, lot: str | None, good: bool) -> None:
        decision, seen = entry.decision, entry.decision.seen
        label = storable(seen.label if seen else None)
        counted_as = label if decision.outcome == "sorted" else None  # an unknown part's label is only the nearest
        self._count(unix_s, lot, (counted_as or "", decision.outlet, decision.outcome, good), 1, entry.part)
        if len(self.rows) >= MAX_ROWS:
            self.dropped += 1
            return
        self.rows.append(
            (
                entry.part,
                unix_s,
                label,
                seen and _rounded(seen.confidence),
                decision.outlet,
                decision.outcome,
                storable(decision.reason),
                good,
                int(entry.row),  # SQLite would keep NumPy's integers as bytes
                entry.fired,
                seen and int(seen.views),
                entry.latency_ns and round(entry.latency_ns / 1e6, 3),
                storable(decision.source),
                decision.model,
                self._shift,
                lot,
                *(seen and _rounded(getattr(seen, size)) for size in SIZES),
                json.dumps({name: _rounded(n) for name, n in seen.grades.items()}) if seen and seen.grades else None,
            )
        )

    def add_empty(self, carriers: int, unix_s: float, lot: str | None) -> None:
        self._count(unix_s, lot, ("", 0, "empty", False), carriers, None)

    def write(self, database: sqlite3.Connection) -> None:
        """All of it or, with an error, nothing."""
        with database:
            database.execute("BEGIN IMMEDIATE")
            database.executemany(_PARTS, self.rows)
            database.executemany(_COUNTS, [(*key, count) for key, count in self._counts.items()])
            database.executemany(_PERIODS, [(*period, *span) for period, span in self._spans.items()])
            database.executemany("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)", self.notes)
            database.executemany("REPLACE INTO state VALUES (?, ?)", self.state.items())
            self._prune(database)
        for waiting in (self.rows, self._counts, self._spans, self.notes, self.state):
            waiting.clear()

    def _count(self, unix_s: float, lot: str | None, kind: tuple[Any, ...], count: int, part: int | None) -> None:
        if unix_s // 60 != self._minute:
            self._minute, self._shift = unix_s // 60, shift_of(unix_s, self._shifts)
        for period in [("shift", self._shift), ("lot", lot)] if lot else [("shift", self._shift)]:
            self._counts[period + kind] += count
            start_s, end_s, first, last = self._spans.get(period, (unix_s, unix_s, _NO_PART, 0))
            self._spans[period] = (
                min(start_s, unix_s),
                max(end_s, unix_s),
                min(first, part or first),
                max(last, part or 0),
            )

    def _prune(self, database: sqlite3.Connection) -> None:
        """The oldest go first, and only so many at a time: a quota that was lowered is reached by degrees."""
        kept_notes = int(self._quota_bytes / _QUOTA_PER_NOTE)
        database.execute("DELETE FROM audit WHERE id <= (SELECT max(id) FROM audit) - ?", [kept_notes])
        for _ in range(20 + len(self.rows) // _PRUNE_ROWS):
            if used_bytes(database) <= self._quota_bytes:
                break
            database.execute(f"DELETE FROM parts WHERE part IN (SELECT part FROM parts ORDER BY 1 LIMIT {_PRUNE_ROWS})")


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(float(number), 4)
