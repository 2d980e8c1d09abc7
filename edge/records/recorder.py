"""Takes a running line's parts and events. Threads of its own write them, so the loop never waits."""

import fcntl
import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from edge.errors import SortlineError
from edge.line.ledger import Entry
from edge.line.loop import Line
from edge.outcome import Decision
from edge.records.backlog import MAX_ROWS, Backlog, Note
from edge.records.gallery import Gallery
from edge.records.numbers import Numbers
from edge.records.tables import RECORDS, explained, storable
from edge.station.storage import StorageSettings

_FLUSH_S = 0.2
_MAX_NOTE = 1000


def _taken_by_a_rule(decision: Decision) -> bool:
    return decision.outcome == "sorted" and not decision.reason


class Recorder:
    def __init__(
        self,
        folder: Path,
        storage: StorageSettings | None = None,
        is_good: Callable[[Decision], bool] = _taken_by_a_rule,
    ) -> None:
        storage = storage or StorageSettings()
        self.trouble: str | None = None  # why rows are not being written
        self.crash: str | None = None  # what to say about the last run, if it did not end properly
        self._folder, self._is_good = folder, is_good
        self._line: Line | None = None
        self._database: sqlite3.Connection | None = None
        self._backlog = Backlog(storage.shifts, storage.records_mb * 1e6)
        self._entries: deque[tuple[Entry, str | None, bool]] = deque()
        self._notes: deque[Note] = deque(maxlen=self._backlog.notes.maxlen)
        self._overflow = self._empty = self._confessed = 0
        self._closing = threading.Event()
        with explained(folder), ExitStack() as stack:
            self._lock_folder(stack)
            self._numbers = Numbers(folder)
            self._used, self._saved_lot = self._recall()
            self._lots = self._saved_lot, 0, self._saved_lot  # the one before, when it changed, and the present one
            self._numbers.reserve(self._used)
            self._held = stack.pop_all()
        self.next_part = self._used + 1
        self.gallery = Gallery(folder, storage)
        self._thread = threading.Thread(target=self._write_until_closed, name="records", daemon=True)
        self._thread.start()

    @property
    def unrecorded(self) -> int:
        """Parts that will never have a row."""
        return self._overflow + self._backlog.dropped

    @property
    def waiting(self) -> int:
        return len(self._entries) + len(self._backlog.rows)

    @property
    def lot(self) -> str | None:
        return self._lots[2]

    def start_lot(self, name: str | None) -> None:
        """Parts that are already on their way stay in the lot before."""
        self._lots = self.lot, time.monotonic_ns(), storable(name)

    def attach(self, line: Line) -> None:
        """Record its parts, empty carriers, alarms and states, and raise its alarm `records`."""
        state = line.state

        def note_alarm(name: str, text: str | None) -> None:
            self.note("alarm" if text else "cleared", f"{name}: {text}" if text else f"The alarm {name} has ended.")

        def note_state() -> None:
            nonlocal state
            if line.state != state:
                state = line.state
                self.note("state", f"The line is {state}.")

        self._line = line
        line.hooks.record.append(self.add)
        line.hooks.turn.append(note_state)
        line.hooks.pressed.append(lambda: self.note("reset", "The line was reset.", "the controller's button"))
        line.alarms.listeners.append(note_alarm)
        for name, alarm in dict(line.alarms.active).items():
            note_alarm(name, alarm.text)

    def add(self, entry: Entry) -> None:
        self._used = max(self._used, entry.part)
        decision, seen = entry.decision, entry.decision.seen
        good = self._is_good(decision)
        if seen and seen.snapshot:  # the pixels must not wait with the row
            self.gallery.offer(entry, good)
            entry = replace(entry, decision=replace(decision, seen=replace(seen, snapshot=None, region=None)))
        before, changed_ns, present = self._lots
        if len(self._entries) < MAX_ROWS:
            self._entries.append((entry, before if entry.detected_at_ns < changed_ns else present, good))
        else:
            self._overflow += 1

    def note(self, action: str, text: str, who: str = "station") -> None:
        """Add to the audit log, from any thread."""
        model = self._line.jobs.current.identity if self._line else None
        self._notes.append(
            Note(time.time_ns() / 1e9, storable(who) or "", action, storable(text[:_MAX_NOTE]) or "", model)
        )

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._flush()
        self._overflow += self.waiting
        self._backlog.rows.clear()
        self.gallery.close()
        self._disconnect()
        with self._held, suppress(OSError):  # the reservation then stands
            self._numbers.release(self._used)

    def _lock_folder(self, stack: ExitStack) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(self._folder, os.O_RDONLY)
        stack.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise SortlineError(
                f"another station is writing to {self._folder}; stop it, or set other records"
            ) from error

    def _recall(self) -> tuple[int, str | None]:
        """The highest number that may have been used, and the lot that was running."""
        reserved, existed = self._numbers.next, (self._folder / RECORDS.name).exists()
        last, lot = None, None
        try:
            query = "SELECT (SELECT max(part) FROM parts), (SELECT value FROM state WHERE key = 'lot')"
            last, lot = self._connection().execute(query).fetchone()
        except sqlite3.OperationalError:  # full or locked; a damaged file is another kind of error
            if existed and not reserved:
                raise
        used = max(last or 0, (reserved or 1) - 1)
        if self._numbers.crashed:
            self.crash = (
                "The last run ended in a crash or a power cut. The records of its last second, and of the parts then "
                f"on their way, may be missing. Part numbers go on from {used + 1}."
            )
            self.note("crash", self.crash)
        return used, lot

    def _connection(self) -> sqlite3.Connection:
        self._database = self._database or RECORDS.open(self._folder, _FLUSH_S)
        return self._database

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _write_until_closed(self) -> None:
        while not self._closing.wait(_FLUSH_S):
            self._flush()

    def _flush(self) -> None:
        """What cannot be written stays in the backlog, for the next try."""
        try:
            self._gather()
            self._numbers.reserve(self._used)
            if self._backlog:
                self._backlog.write(self._connection())
            self.trouble = None
        except Exception as error:  # whatever it is, it must raise the alarm, and not end this thread
            self.trouble = str(error)
        if not self.trouble and (missed := self.unrecorded - self._confessed):
            self._confessed += missed
            self.note("unrecorded", f"{missed} parts were sorted, but have no record.")
        if self._line:
            what, why = ("records", self.trouble) if self.trouble else ("pictures", self.gallery.trouble)
            fix = "sorting goes on. Make room on the disk, or close the program that holds the database"
            self._line.alarms.set("records", why and f"the {what} cannot be written ({why}); {fix}")

    def _gather(self) -> None:
        backlog, lot, epoch_ns = self._backlog, self.lot, time.time_ns() - time.monotonic_ns()
        for _ in range(len(self._entries)):
            entry, its_lot, good = self._entries.popleft()
            backlog.add(entry, (epoch_ns + entry.detected_at_ns) / 1e9, its_lot, good)
        while self._notes:
            backlog.notes.append(self._notes.popleft())
        if self._line and (empty := self._line.tally.empty - self._empty):
            self._empty += empty
            backlog.add_empty(empty, time.time_ns() / 1e9, lot)
        if lot != self._saved_lot:
            backlog.state["lot"] = self._saved_lot = lot
