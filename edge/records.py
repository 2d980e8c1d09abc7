"""The records: a row a part in SQLite, written by a thread of its own so that the loop never waits."""

import fcntl
import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from edge.errors import SortlineError
from edge.line.ledger import Entry
from edge.outcome import SIZES

FORMAT = 1
COLUMNS = (
    "part",
    "time",
    "label",
    "confidence",
    "outlet",
    "outcome",
    "reason",
    "latency_ms",
    "source",
    "model",
    *SIZES,
)
_FILE = "records.db"
_SCHEMA = f"""
BEGIN;
CREATE TABLE parts (
    part INTEGER PRIMARY KEY, time REAL NOT NULL, label TEXT, confidence REAL, outlet INTEGER NOT NULL,
    outcome TEXT NOT NULL, reason TEXT, latency_ms REAL, source TEXT, model TEXT,
    length_mm REAL, width_mm REAL, height_mm REAL
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_INSERT = f"INSERT INTO parts ({', '.join(COLUMNS)}) VALUES ({', '.join('?' * len(COLUMNS))})"
_QUEUE_LIMIT = 50_000
_FLUSH_S = 0.2


class Recorder:
    def __init__(self, folder: Path) -> None:
        self.unrecorded = 0
        self.trouble: str | None = None  # why rows are not being written
        self._queue: deque[Entry] = deque()
        self._closing = threading.Event()
        with _explained(folder):
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                os.close(self._lock)
                raise SortlineError(f"another station is writing to {folder}; stop it, or set other records") from error
            self._database = sqlite3.connect(folder / _FILE, check_same_thread=False)
            if not _has_schema(self._database, folder):
                self._database.execute("PRAGMA journal_mode = WAL")
                self._database.executescript(_SCHEMA)
            self.next_part: int = self._database.execute("SELECT coalesce(max(part), 0) + 1 FROM parts").fetchone()[0]
        self._thread = threading.Thread(target=self._write_until_closed, name="records", daemon=True)
        self._thread.start()

    def add(self, entry: Entry) -> None:
        if len(self._queue) < _QUEUE_LIMIT:
            self._queue.append(entry)
        else:
            self.unrecorded += 1

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._flush()
        self.unrecorded += len(self._queue)
        self._database.close()
        os.close(self._lock)

    def _write_until_closed(self) -> None:
        while not self._closing.wait(_FLUSH_S):
            self._flush()

    def _flush(self) -> None:
        """Rows that cannot be written stay in the queue, for the next try."""
        entries = self._queue.copy()
        epoch_ns = time.time_ns() - time.monotonic_ns()
        try:
            with self._database:
                self._database.executemany(_INSERT, (self._row(entry, epoch_ns) for entry in entries))
        except sqlite3.Error as error:
            self.trouble = str(error)
            return
        self.trouble = None
        for _ in entries:
            self._queue.popleft()

    def _row(self, entry: Entry, epoch_ns: int) -> tuple[Any, ...]:
        decision, seen = entry.decision, entry.decision.seen
        return (
            entry.part,
            (epoch_ns + entry.detected_at_ns) / 1e9,
            seen and seen.label,
            seen and round(seen.confidence, 4),
            decision.outlet,
            decision.outcome,
            _text(decision.reason),
            entry.latency_ns and round(entry.latency_ns / 1e6, 3),
            _text(decision.source),
            decision.model,
            *(seen and getattr(seen, size) for size in SIZES),
        )


def _text(name: str | None) -> str | None:
    """A file's name need not be valid UTF-8, but SQLite's text must be."""
    return name and name.encode(errors="backslashreplace").decode()


def read_records(folder: Path) -> Iterator[dict[str, Any]]:
    """Every row, by part number. Safe while a line is running."""
    path = folder / _FILE
    if not path.is_file():
        raise SortlineError(f"there are no records in {folder}; run the station first")
    with _explained(folder), closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        if _has_schema(database, folder):
            for values in database.execute(f"SELECT {', '.join(COLUMNS)} FROM parts ORDER BY part"):
                row = dict(zip(COLUMNS, values, strict=True))
                row["time"] = datetime.fromtimestamp(row["time"]).astimezone().isoformat(timespec="milliseconds")
                yield row


def _has_schema(database: sqlite3.Connection, folder: Path) -> bool:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT:
        raise SortlineError(f"the records in {folder} have format {version}, from a newer sortline; upgrade this one")
    return version > 0


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise SortlineError(f"cannot use the records in {folder} ({error}); mend or move that folder") from error
