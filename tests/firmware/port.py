"""The simulated Uno at the far end of a serial port."""

import os
import time
import tty
from contextlib import suppress

from tests.firmware.uno import Uno
from tests.support.link import MS

_STEP_MS = 2
_AHEAD_MS = 120  # a little more than between two of the host's heartbeats


class UnoOnAPort:
    """Its time never runs ahead of real time, and on a busy computer its belt waits for the host."""

    def __init__(self, counts_per_ms):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.port, self._now_ms, self._heard_ms = os.ttyname(self._slave), 0, 0
        self.uno = Uno(lambda: counts_per_ms * self._now_ms)

    def serve(self, done, parts, gap_ms):
        """Until `done()`. Once it has the permit, the parts pass."""
        give_up_s = time.monotonic() + 300
        while not done():
            assert time.monotonic() < give_up_s, "the host never finished"
            began_s = time.monotonic()
            self._step()
            while self.uno.permit and parts:
                self.uno.detect((self._now_ms + gap_ms * parts) * MS, 30 * MS)
                parts -= 1
            time.sleep(max(0, began_s + _STEP_MS / 1000 - time.monotonic()))
        for _ in range(_AHEAD_MS // _STEP_MS):  # the host's last words
            self._step()

    def close(self):
        os.close(self._master)
        os.close(self._slave)

    def _step(self):
        data = b""
        with suppress(BlockingIOError):
            data, self._heard_ms = os.read(self._master, 4096), self._now_ms
        self._now_ms = min(self._now_ms + _STEP_MS, self._heard_ms + _AHEAD_MS)
        self.uno.receive(data, self._now_ms * MS)
        os.write(self._master, self.uno.transmit(self._now_ms * MS))
