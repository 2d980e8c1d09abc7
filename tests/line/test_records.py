import csv
import resource
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from datetime import datetime
from datetime import time as clock
from types import SimpleNamespace

import numpy as np
import pytest

from edge.errors import SortlineError
from edge.frame import Frame, Layout
from edge.line.alarms import Alarms
from edge.line.ledger import Entry
from edge.line.loop import Hooks
from edge.line.tally import Tally
from edge.outcome import Decision, Part
from edge.records import backlog, read_records, reading
from edge.records.recorder import _FLUSH_S, Recorder
from edge.station.storage import StorageSettings
from edge.vision.locate import Region
from edge.vision.snapshot import Snapshot

GOOD = Decision(1, "sorted", seen=Part("good", 0.9, None), model="abc")


def add(recorder, count, decision=GOOD, first=None):
    first = first or recorder.next_part
    for part in range(first, first + count):
        recorder.add(Entry(part, time.monotonic_ns(), decision, 1_500_000))


def record(folder, count, decision=GOOD, **storage):
    with closing(Recorder(folder, StorageSettings(**storage))) as recorder:
        add(recorder, count, decision)
    return recorder


def attached(recorder):
    jobs = SimpleNamespace(current=SimpleNamespace(identity="abc"))
    line = SimpleNamespace(state="running", hooks=Hooks(), alarms=Alarms(), tally=Tally(), jobs=jobs)
    recorder.attach(line)
    return line


def until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def numbers(folder):
    return [row["part"] for row in read_records(folder)]


def counted(folder, kind="shift"):
    return sum(period["parts"] for period in reading.periods(folder, kind, 10))


def stranger(side=64):
    frame = Frame(np.random.default_rng(0).integers(0, 256, (side, side), np.uint8), Layout.GRBG)
    part = Part("good", 0, None, "unlike anything taught", snapshot=Snapshot(frame, Region.whole(frame)))
    return Decision(0, "unknown", part.reason, part)


def test_rows_are_kept_whole_and_numbers_go_on_after_a_restart(tmp_path):
    folder = tmp_path / "odd name?#%"
    seen = Part("好'; --", np.float32(0.5), None, grades={"mass_g": np.float32(61.5)}, views=3)
    with closing(Recorder(folder)) as recorder:
        recorder.add(Entry(1, 0, Decision(2, "sorted", None, seen, "caf\udce9.png", "abc"), 1_500_000, 4, True))
    assert record(folder, 2).crash is None
    assert numbers(folder) == [1, 2, 3]
    expected = {"label": "好'; --", "confidence": 0.5, "latency_ms": 1.5, "source": "caf\\udce9.png", "model": "abc"}
    expected |= {"row": 4, "fired": True, "views": 3, "grades": {"mass_g": 61.5}, "outlet": 2, "outcome": "sorted"}
    assert expected.items() <= next(read_records(folder)).items()


def test_two_stations_cannot_share_records(tmp_path):
    with closing(Recorder(tmp_path)), pytest.raises(SortlineError, match="another station"):
        Recorder(tmp_path)


@pytest.mark.parametrize(("mark", "complaint"), [("user_version = 9", "newer"), ("application_id = 0", "development")])
def test_records_of_another_version_are_refused(tmp_path, mark, complaint):
    record(tmp_path, 1)
    with closing(sqlite3.connect(tmp_path / "records.db")) as database:
        database.execute(f"PRAGMA {mark}")
    for use in (Recorder, numbers):
        with pytest.raises(SortlineError, match=complaint):
            use(tmp_path)


def test_damaged_records_are_left_alone(tmp_path):
    (tmp_path / "records.db").write_bytes(b"junk" * 100)
    for use in (Recorder, numbers):
        with pytest.raises(SortlineError, match="not a database"):
            use(tmp_path)
    assert (tmp_path / "records.db").read_bytes() == b"junk" * 100


@pytest.mark.parametrize(
    ("moment", "shift"),
    [("03-02 05:59", "03-01 22:00"), ("03-02 06:00", "03-02 06:00"), ("03-02 23:30", "03-02 22:00")],
)
def test_a_shift_is_named_after_its_start(moment, shift):
    unix_s = datetime.fromisoformat(f"2026-{moment}").timestamp()
    assert backlog.shift_of(unix_s, [clock(22), clock(6), clock(14)]) == f"2026-{shift}"


def test_lots_are_counted_apart_from_empty_carriers_and_outlast_a_restart(tmp_path):
    with closing(Recorder(tmp_path)) as recorder:
        line, early_ns = attached(recorder), time.monotonic_ns() - 1
        recorder.start_lot("=1+1")
        recorder.add(Entry(1, early_ns, GOOD))  # it was on its way already
        add(recorder, 2, first=2)
        add(recorder, 1, stranger(), first=4)
        line.tally.empty = 7
    record(tmp_path, 1)
    counts = reading.counts(tmp_path, "lot", "=1+1")
    assert (counts["parts"], counts["yield"], counts["empty_carriers"]) == (4, 0.75, 7)
    assert [(row["label"], row["parts"]) for row in counts["classes"]] == [("good", 3), ("", 1)]
    table = csv.DictReader("".join(reading.as_csv(read_records(tmp_path, ("lot", "=1+1")))).splitlines())
    assert [(row["part"], row["lot"]) for row in table] == [(part, "'=1+1") for part in "2345"]


def test_old_rows_give_way_to_the_quota_but_stay_counted(tmp_path):
    record(tmp_path, 25_000, records_mb=1)
    record(tmp_path, 1, records_mb=1)
    kept = numbers(tmp_path)
    assert kept == list(range(kept[0], 25_002))
    assert 5000 < len(kept) < 25_000 < counted(tmp_path)
    assert (tmp_path / "records.db").stat().st_size < 1.02e6


def test_pictures_are_rationed_kept_exactly_and_pruned_unless_labelled(tmp_path):
    record(tmp_path, 100, stranger(), pictures_per_minute=0.01)
    assert len(reading.pictures(tmp_path, "unknown")) == 40
    with closing(Recorder(tmp_path, StorageSettings(pictures_mb=0.5))) as recorder:
        recorder.gallery.label([1], "stone")
        add(recorder, 30, stranger(200))
        with pytest.raises(SortlineError, match="no picture of part 99"):
            recorder.gallery.label([99], "stone")
    assert (tmp_path / "pictures.db").stat().st_size < 0.52e6
    kept = [row["part"] for row in reading.pictures(tmp_path, "failed")]
    assert (kept[0], kept[-1]) == (130, 1) and len(kept) < 10
    [(label, snapshot)], original = recorder.gallery.lesson().values(), stranger().seen.snapshot
    assert (label, snapshot.region, snapshot.frame.layout) == ("stone", original.region, Layout.GRBG)
    assert np.array_equal(snapshot.frame.pixels, original.frame.pixels)


@contextmanager
def locked(folder):
    with closing(sqlite3.connect(folder / "records.db")) as database:
        database.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def full(_):
    """No file can grow."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("hindrance", [locked, full])
def test_a_station_starts_and_sorts_without_its_database_and_counts_what_it_missed(tmp_path, monkeypatch, hindrance):
    monkeypatch.setattr(backlog, "MAX_ROWS", 10)
    record(tmp_path, 5)
    with hindrance(tmp_path):
        recorder = Recorder(tmp_path)
        line = attached(recorder)
        add(recorder, 25)
        until(lambda: "records" in line.alarms.active and recorder.unrecorded == 15)
    with closing(recorder):
        until(lambda: not line.alarms.active)
    assert (recorder.unrecorded, numbers(tmp_path), counted(tmp_path)) == (15, list(range(1, 16)), 30)
    assert sorted(row["action"] for row in reading.audit(tmp_path)) == ["alarm", "cleared", "unrecorded"]
    assert record(tmp_path, 0).next_part == 31


STEADY = """
import itertools, os, pathlib, sys, time
from edge.line.ledger import Entry
from edge.outcome import Decision
from edge.records.recorder import Recorder
recorder = Recorder(pathlib.Path(sys.argv[1]))
for part in itertools.count(1):
    recorder.add(Entry(part, time.monotonic_ns(), Decision(1, "sorted")))
    print(part, flush=True)
    time.sleep(0.01)
"""


def test_after_a_kill_only_the_last_moment_is_missing_and_no_number_comes_twice(tmp_path):
    assert _FLUSH_S <= 0.2  # how long the disk then takes is the machine's affair
    with subprocess.Popen([sys.executable, "-c", STEADY, tmp_path], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            until(lambda: len(numbers(tmp_path)) >= 100)
        finally:
            process.kill()
        last = max(map(int, process.stdout))
    kept = numbers(tmp_path)
    assert kept == list(range(1, len(kept) + 1)) and len(kept) >= 100
    with closing(sqlite3.connect(tmp_path / "records.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    after = record(tmp_path, 1)
    assert after.next_part > last + 10_000 and counted(tmp_path) == len(kept) + 1
    assert "crash" in after.crash and reading.audit(tmp_path)[0]["text"] == after.crash
    assert record(tmp_path, 0).crash is None
