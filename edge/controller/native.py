"""The native protocol on a serial port."""

import secrets
import time
from collections.abc import Sequence

from edge.controller import Event, wire
from edge.controller.host import Host
from edge.controller.port import Port
from edge.errors import LineFaultError, SortlineError
from edge.outcome import Decision

HANDSHAKE_S = 5.0  # opening the port resets an Arduino, which then takes about 2 s


class NativeController:
    def __init__(self, port: Port, gates: Sequence[wire.Gate], start: wire.Start) -> None:
        """Returns once the controller has answered."""
        self._port = port
        self._host = Host(1 + secrets.randbelow(2**32 - 1), gates, start)
        give_up_at = time.monotonic() + HANDSHAKE_S
        while not self._host.connected:
            if self._host.fault or time.monotonic() > give_up_at:
                silent = 'no answer; check the baud rate and the firmware, or set protocol = "text"'
                raise SortlineError(f"{port.name}: {self._host.fault or silent}")
            port.write(self._host.transmit(time.monotonic_ns()))
            self._host.receive(port.read(0.05), time.monotonic_ns())

    @property
    def stopped(self) -> bool:
        return self._host.stopped

    def poll(self, timeout_s: float) -> list[Event]:
        # A fault is raised on the next call, so that the events before it are not lost.
        if self._host.fault:
            raise LineFaultError(self._host.fault)
        self._port.write(self._host.transmit(time.monotonic_ns()))
        return self._host.receive(self._port.read(timeout_s), time.monotonic_ns())

    def send(self, part: int, decision: Decision) -> None:
        self._host.verdict(part, decision.outlet)
        self._port.write(self._host.transmit(time.monotonic_ns()))

    def stop(self) -> None:
        self._host.stop()
