import sqlite3
from contextlib import closing

import pytest

from edge.errors import SortlineError
from edge.line.ledger import Entry
from edge.outcome import Decision, Part
from edge.records import Recorder, read_records


def record(folder, count):
    with closing(Recorder(folder)) as recorder:
        for part in range(recorder.next_part, recorder.next_part + count):
            decision = Decision(1, "sorted", seen=Part("好'; --", 0.5, None), source="caf\udce9.png")
            recorder.add(Entry(part, 0, decision, 1_500_000))


def test_rows_are_kept_whole_and_numbers_go_on_after_a_restart(tmp_path):
    folder = tmp_path / "odd name?#%"
    record(folder, 2)
    record(folder, 1)
    rows = list(read_records(folder))
    assert [row["part"] for row in rows] == [1, 2, 3]
    assert (rows[0]["label"], rows[0]["latency_ms"], rows[0]["source"]) == ("好'; --", 1.5, "caf\\udce9.png")


def test_two_stations_cannot_share_records(tmp_path):
    with closing(Recorder(tmp_path)), pytest.raises(SortlineError, match="another station"):
        Recorder(tmp_path)


def test_newer_or_damaged_records_are_left_alone(tmp_path):
    record(tmp_path, 1)
    with closing(sqlite3.connect(tmp_path / "records.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(SortlineError, match="newer sortline"):
        record(tmp_path, 1)
    (tmp_path / "records.db").write_bytes(b"junk" * 100)
    with pytest.raises(SortlineError, match="not a database"):
        list(read_records(tmp_path))
    assert (tmp_path / "records.db").read_bytes() == b"junk" * 100
