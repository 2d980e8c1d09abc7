"""`sortline run` itself, with the firmware at the far end of a serial port."""

import json
import subprocess
from contextlib import closing

import pytest

from tests.firmware.port import UnoOnAPort
from tests.firmware.uno import GATES, TRIGGER
from tests.support.commands import PATIENT, rows, station
from tests.support.link import MS

PARTS, COUNTS_PER_MS = 12, 4


def test_a_station_sorts_through_the_firmware(tmp_path, rendered):
    board = UnoOnAPort(COUNTS_PER_MS)
    gates = "".join(f"[[gate]]\noutlet = {n}\ndistance_mm = {1000 + 100 * n}\ndelay_ms = 30\n" for n in (1, 2, 3))
    line = f'[line]\nspeed_mm_s = 1000\ncounts_per_mm = 4\n[controller]\nport = "{board.port}"\n'
    path, uno = station(tmp_path, rendered, rest=line + gates), board.uno
    command = [*PATIENT, "run", path, "--parts", str(PARTS), "--json"]
    with closing(board), subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            board.serve(lambda: process.poll() is not None, PARTS, 250)
        finally:
            process.kill()
        assert json.load(process.stdout)["outcomes"]["late"] == 0
    assert (process.returncode, uno.permit) == (0, False)

    outlets = [row["outlet"] for row in rows("log", path)]
    assert len(outlets) == PARTS
    assert any(outlets)
    for outlet in 1, 2, 3:
        seen_ns = [at_ns for at_ns, each in zip(uno.times_ns(TRIGGER), outlets, strict=True) if each == outlet]
        assert uno.times_ns(GATES[outlet - 1]) == pytest.approx(
            [ns + (970 + 100 * outlet) * MS for ns in seen_ns], abs=MS
        )
