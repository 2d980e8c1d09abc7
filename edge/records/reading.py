"""Questions to the records. All are safe while a line runs, and none reads more than a page of rows at a time."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from edge.errors import SortlineError
from edge.records.tables import COLUMNS, PICTURES, RECORDS

Row = dict[str, Any]
Period = Literal["shift", "lot"]
NEWEST = 2**63 - 1
_PAGE = 1000


def require_records(folder: Path) -> None:
    if not (folder / RECORDS.name).is_file():
        raise SortlineError(f"there are no records in {folder}; run the station first")


def read_records(folder: Path, period: tuple[Period, str] | None = None) -> Iterator[Row]:
    """The rows that there are now, by part number. A reader that stalls holds nothing open."""
    require_records(folder)
    span = "SELECT first_part, last_part FROM periods WHERE kind = ? AND name = ?"
    with RECORDS.reading(folder) as database:
        found = database.execute(*((span, period) if period else ("SELECT 0, max(part) FROM parts", ()))).fetchone()
    if period and not found:
        raise SortlineError(f"the records have no {period[0]} {period[1]!r}; the dashboard's page Counts lists them")
    first, last = found
    query = f"SELECT * FROM parts WHERE part BETWEEN ? AND ? {f'AND {period[0]} = ?' if period else ''} ORDER BY part"
    while rows := _select(folder, f"{query} LIMIT {_PAGE}", first, last, *(period or ())[1:]):
        first = rows[-1]["part"] + 1
        for row in rows:
            yield row | {
                "time": _iso(row["time"]),
                "good": bool(row["good"]),
                "fired": None if row["fired"] is None else bool(row["fired"]),
                "grades": json.loads(row["grades"]) if row["grades"] else {},
            }


def as_csv(rows: Iterable[Row]) -> Iterator[str]:
    """In pieces. The first holds the header, and is given only once the records have opened."""
    cells, lines = ([_cell(value) for value in row.values()] for row in rows), [list(map(_cell, COLUMNS))]
    while lines := lines + list(islice(cells, _PAGE)):
        text = io.StringIO()
        csv.writer(text).writerows(lines)
        yield text.getvalue()
        lines = []


def periods(folder: Path, kind: Period, limit: int) -> list[Row]:
    """The latest shifts or lots, each with its parts and how many of them were good."""
    total = "(SELECT total(parts) FROM counts c WHERE (c.kind, c.name) = (p.kind, p.name) AND {})"
    columns = f"{total.format('good')} AS good, {total.format('outcome != ?')} AS parts"
    query = f"SELECT name, first_time, last_time, {columns} FROM periods p WHERE kind = ? ORDER BY last_time DESC"
    return _select(folder, f"{query} LIMIT ?", "empty", kind, limit)


def counts(folder: Path, kind: Period, name: str) -> Row:
    """Empty carriers are no parts, so they have no share in the yield."""
    rows = _select(folder, "SELECT * FROM counts WHERE kind = ? AND name = ?", kind, name)
    parts = [row for row in rows if row["outcome"] != "empty"]
    total, good = sum(row["parts"] for row in parts), sum(row["parts"] for row in parts if row["good"])

    def by(*keys: str) -> list[Row]:
        every, passed = Counter[tuple[Any, ...]](), Counter[tuple[Any, ...]]()
        for row in parts:
            group = tuple(row[key] for key in keys)
            every[group] += row["parts"]
            passed[group] += row["parts"] * row["good"]
        return [dict(zip(keys, group, strict=True), parts=n, good=passed[group]) for group, n in every.most_common()]

    return {
        "kind": kind,
        "name": name,
        "parts": total,
        "good": good,
        "yield": good / total if total else None,
        "empty_carriers": sum(row["parts"] for row in rows) - total,
        "classes": by("label", "outcome"),
        "outlets": sorted(by("outlet"), key=lambda row: row["outlet"]),
    }


def audit(folder: Path, before: int = NEWEST, limit: int = 100) -> list[Row]:
    """The newest first."""
    return _select(folder, "SELECT * FROM audit WHERE id < ? ORDER BY id DESC LIMIT ?", before, limit)


def read_audit(folder: Path) -> Iterator[Row]:
    """All of it, the oldest first."""
    require_records(folder)
    after = 0
    while rows := _select(folder, f"SELECT * FROM audit WHERE id > ? ORDER BY id LIMIT {_PAGE}", after):
        after = rows[-1]["id"]
        yield from (row | {"time": _iso(row["time"])} for row in rows)


def pictures(folder: Path, kind: str, before: int = NEWEST, limit: int = 48) -> list[Row]:
    """The newest first. The kinds are `unknown`, `reject`, `good`, `labelled`, and `failed` for the first two."""
    columns = "part, kind, time, label, confidence, outlet, outcome, reason, given, taught"
    source = "labels CROSS JOIN pictures" if kind == "labelled" else "pictures LEFT JOIN labels"
    wanted = {"labelled": "taught IS NULL", "failed": "kind != 'good'"}.get(kind, "kind = :kind")
    query = f"SELECT {columns} FROM {source} USING (part) WHERE {wanted} AND part < :before ORDER BY part DESC"
    with PICTURES.reading(folder) as database:
        rows = database.execute(f"{query} LIMIT :limit", {"kind": kind, "before": before, "limit": limit})
        return [dict(row) for row in rows]


def waiting_labels(folder: Path) -> dict[str, int]:
    """How many pictures of each class have been labelled but not taught."""
    with PICTURES.reading(folder) as database:
        return dict(database.execute("SELECT given, count(*) FROM labels WHERE taught IS NULL GROUP BY given"))


def preview(folder: Path, part: int) -> bytes | None:
    """A JPEG."""
    with PICTURES.reading(folder) as database:
        return next((row[0] for row in database.execute("SELECT preview FROM pictures WHERE part = ?", [part])), None)


def _select(folder: Path, query: str, *values: object) -> list[Row]:
    with RECORDS.reading(folder) as database:
        return [dict(row) for row in database.execute(query, values)]


def _iso(unix_s: float) -> str:
    return datetime.fromtimestamp(unix_s).astimezone().isoformat(timespec="milliseconds")


def _cell(value: object) -> object:
    """A spreadsheet would run a class or a file named `=1+1`."""
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
