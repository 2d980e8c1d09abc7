"""`sortline run` itself, with the firmware at the far end of a serial port."""

import json
import os
import subprocess
import time
import tty
from contextlib import suppress

import pytest

from tests.firmware.uno import GATES, TRIGGER, Uno
from tests.support.commands import COMMAND, rows, station
from tests.support.link import MS

PARTS, COUNTS_PER_MS = 12, 4


def test_a_station_sorts_through_the_firmware(tmp_path, rendered):
    master, slave = os.openpty()
    tty.setraw(slave)
    os.set_blocking(master, False)
    gates = "".join(f"[[gate]]\noutlet = {n}\ndistance_mm = {1000 + 100 * n}\ndelay_ms = 30\n" for n in (1, 2, 3))
    line = f'[line]\nspeed_mm_s = 1000\ncounts_per_mm = 4\n[controller]\nport = "{os.ttyname(slave)}"\n'
    path = station(tmp_path, rendered, rest=line + gates)
    uno, now_ms, fed = Uno(lambda: COUNTS_PER_MS * now_ms), 0, False
    command = [*COMMAND, "run", path, "--parts", str(PARTS), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            give_up, heard_ms = time.monotonic() + 200, 0
            while process.poll() is None and time.monotonic() < give_up:
                began, data = time.monotonic(), b""
                with suppress(BlockingIOError):
                    data, heard_ms = os.read(master, 4096), now_ms
                if now_ms < heard_ms + 200:  # on a busy computer, the belt waits for the station
                    now_ms += 2
                uno.receive(data, now_ms * MS)
                os.write(master, uno.transmit(now_ms * MS))
                if uno.permit and not fed:
                    fed = True
                    for part in range(PARTS):
                        uno.detect((now_ms + 200 + 150 * part) * MS, 40 * MS)
                time.sleep(max(0, began + 0.002 - time.monotonic()))  # never ahead of real time
        finally:
            process.kill()
            os.close(master)
            os.close(slave)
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
