"""The set-up commands against the firmware's own hex file, in simavr."""

import os
import time
import tty
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from edge.errors import SortlineError
from tests.firmware.uno import GATES, PERMIT, Uno
from tests.support.link import MS


def against_an_uno(counts_per_ms, work):
    """Once it has the permit, three parts pass, 100 ms apart. Gives the board, and what `work` made of its port."""
    master, slave = os.openpty()
    tty.setraw(slave)
    os.set_blocking(master, False)
    uno, now_ms, heard_ms, fed = Uno(lambda: counts_per_ms * now_ms), 0, 0, False
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work, os.ttyname(slave))
        while not done.done():
            began, data = time.monotonic(), b""
            with suppress(BlockingIOError):
                data, heard_ms = os.read(master, 4096), now_ms
            now_ms += 2 * (now_ms < heard_ms + 200)  # on a busy computer, the belt waits for the host
            uno.receive(data, now_ms * MS)
            os.write(master, uno.transmit(now_ms * MS))
            if uno.permit and not fed:
                fed = [uno.detect((now_ms + 100 * part) * MS, 30 * MS) for part in (1, 2, 3)]
            time.sleep(max(0, began + 0.002 - time.monotonic()))
    uno.advance((now_ms + 100) * MS)
    os.close(master)
    os.close(slave)
    return uno, done.result()


def test_a_check_and_a_test_pulse_give_no_permit(command, station):
    def work(port):
        path = station(port, "speed_mm_s = 500")
        return command("doctor", path), command("fire", path, 2)

    uno, (report, _) = against_an_uno(0, work)
    assert any("round trip" in each["found"] for each in report["checks"])
    assert [(edge.pin, edge.high) for edge in uno.edges] == [(GATES[3], True), (GATES[3], False)]
    assert uno.edges[1].at_ns - uno.edges[0].at_ns == pytest.approx(50 * MS, abs=2 * MS)


def test_the_belt_is_measured_whichever_way_its_encoder_counts(command, station):
    def work(port):
        return command("calib", "belt", station(port), "--spacing-mm", 100, "--run-belt")

    uno, found = against_an_uno(4, work)
    assert (found["speed_mm_s"], found["counts_per_mm"]) == pytest.approx((1000, 4), rel=0.005)
    assert len(uno.times_ns(PERMIT)) == 1
    with pytest.raises(SortlineError, match="backwards"):
        against_an_uno(-4, work)
