"""The two SQLite files in a records folder: their tables, and how they are opened."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from edge.errors import SortlineError

FORMAT = 1
_APPLICATION = int.from_bytes(b"sort", "big")
_PARTS = {
    "part": "INTEGER PRIMARY KEY",
    "time": "REAL NOT NULL",
    "label": "TEXT",
    "confidence": "REAL",
    "outlet": "INTEGER NOT NULL",
    "outcome": "TEXT NOT NULL",
    "reason": "TEXT",
    "good": "INTEGER NOT NULL",
    "row": "INTEGER NOT NULL",
    "fired": "INTEGER",
    "views": "INTEGER",
    "latency_ms": "REAL",
    "source": "TEXT",
    "model": "TEXT",
    "shift": "TEXT NOT NULL",
    "lot": "TEXT",
    "length_mm": "REAL",
    "width_mm": "REAL",
    "height_mm": "REAL",
    "grades": "TEXT",
}
COLUMNS = tuple(_PARTS)


@dataclass(frozen=True)
class Database:
    name: str
    schema: str

    def open(self, folder: Path, patience_s: float) -> sqlite3.Connection:
        """For writing. It is made if it is missing."""
        connection = sqlite3.connect(folder / self.name, patience_s, check_same_thread=False)
        try:
            if not self._made(connection, folder):
                connection.execute("PRAGMA auto_vacuum = FULL")  # what is pruned goes back to the disk
                connection.execute("PRAGMA journal_mode = WAL")
                marks = f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {FORMAT};"
                connection.executescript(f"BEGIN; {self.schema} {marks} COMMIT;")
            connection.execute("PRAGMA journal_size_limit = 8000000")
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def reading(self, folder: Path) -> Iterator[sqlite3.Connection]:
        """Where nothing has been written yet, the tables are there but empty."""
        path = folder.absolute() / self.name
        with explained(folder):
            if path.is_file():
                # Readers share an index beside the file. In a read-only archive they can make none, and need none.
                archived = not (os.access(folder, os.W_OK) or Path(f"{path}-wal").exists())
                with closing(
                    sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable={archived:d}", 2, uri=True)
                ) as connection:
                    if self._made(connection, folder):
                        connection.row_factory = sqlite3.Row
                        yield connection
                        return
            with closing(sqlite3.connect(":memory:")) as connection:
                connection.executescript(self.schema)
                yield connection

    def _made(self, connection: sqlite3.Connection, folder: Path) -> bool:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise SortlineError(
                f"the records in {folder} have format {version}, from a newer sortline; upgrade this one"
            )
        if version and connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise SortlineError(
                f"the records in {folder} are from a development version; move that folder away, or set other records"
            )
        return version > 0


# A period is a shift or a lot. Its counts are kept as parts are written, so they need no scan and outlive the rows.
RECORDS = Database(
    "records.db",
    f"""
    CREATE TABLE parts ({", ".join(f"{name} {kind}" for name, kind in _PARTS.items())});
    CREATE TABLE periods (
        kind TEXT, name TEXT, first_time REAL, last_time REAL, first_part INTEGER, last_part INTEGER,
        PRIMARY KEY (kind, name)
    ) WITHOUT ROWID;
    CREATE INDEX periods_by_time ON periods (kind, last_time);
    CREATE TABLE counts (
        kind TEXT, name TEXT, label TEXT, outlet INTEGER, outcome TEXT, good INTEGER, parts INTEGER NOT NULL,
        PRIMARY KEY (kind, name, label, outlet, outcome, good)
    ) WITHOUT ROWID;
    CREATE TABLE audit (id INTEGER PRIMARY KEY, time REAL NOT NULL, who TEXT, action TEXT, text TEXT, model TEXT);
    CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
    """,
)
# The pixels come last in a row, and the labels are apart, so that neither listing nor labelling touches them.
PICTURES = Database(
    "pictures.db",
    """
    CREATE TABLE pictures (
        part INTEGER PRIMARY KEY, kind TEXT, time REAL, label TEXT, confidence REAL, outlet INTEGER, outcome TEXT,
        reason TEXT, preview BLOB, snapshot BLOB
    );
    CREATE INDEX pictures_by_kind ON pictures (kind);
    CREATE TABLE labels (part INTEGER PRIMARY KEY, given TEXT NOT NULL, taught TEXT);
    """,
)


def used_bytes(connection: sqlite3.Connection) -> int:
    query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
    return int(connection.execute(query + "pragma_page_size").fetchone()[0])


def storable(text: str | None) -> str | None:
    """A file's name need not be valid UTF-8, but SQLite's text must be."""
    return text and text.encode(errors="backslashreplace").decode()


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise SortlineError(f"cannot use the records in {folder} ({error}); mend or move that folder") from error
