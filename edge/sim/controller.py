"""The simulated controller, in a thread, on the far end of a real pseudo-terminal."""

import math
import os
import select
import threading
import time
import tty
from collections.abc import Callable
from contextlib import suppress

from edge.sim.board import Board, Pulse

_TICK_S = 0.01


class SimulatedController:
    """Parts reach its photo-eye at a steady rate or, without one, as soon as the last has its verdict."""

    def __init__(
        self, parts: int | None = None, per_second: float | None = None, fire: Callable[[Pulse], None] = lambda _: None
    ) -> None:
        self._board = Board(fire)
        self._left = math.inf if parts is None else parts
        self._pitch_ns = int(1e9 / per_second) if per_second else 0
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.port = os.ttyname(self._slave)
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name="simulated controller", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        self._thread.join()
        os.close(self._master)
        os.close(self._slave)

    def _serve(self) -> None:
        board, due_ns, wait_s = self._board, None, 0.0
        while not self._closing:
            data = os.read(self._master, 65536) if select.select([self._master], [], [], wait_s)[0] else b""
            now_ns, wait_s = time.monotonic_ns(), _TICK_S
            board.receive(data, now_ns)
            if board.running and self._left:
                due_ns = due_ns or now_ns
                if now_ns >= due_ns and (self._pitch_ns or not board.undecided):
                    board.detect(now_ns)
                    self._left -= 1
                    due_ns += self._pitch_ns
                if self._pitch_ns:
                    wait_s = min(wait_s, max(0, due_ns - now_ns) / 1e9)
            if reply := board.transmit(now_ns):
                with suppress(BlockingIOError):  # like a UART, it drops what nobody reads
                    os.write(self._master, reply)
