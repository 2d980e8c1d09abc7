"""The controller's end of the native protocol: bytes, the photo-eye and the time go in; bytes and pulses come out."""

from collections.abc import Callable
from dataclasses import dataclass

from edge.controller import wire
from edge.controller.channel import HEARTBEAT_NS, Channel, clock_us

CAPACITY = 4096  # parts between the photo-eye and the gates, and messages not yet acknowledged
_SETUP_SILENCE_NS = 5_000_000_000


@dataclass(frozen=True)
class Pulse:
    part: int | None  # None when the belt is being cleared
    outlet: int
    at_ns: int
    length_ns: int


@dataclass
class _Passing:
    detected_at_ns: int
    announced: bool
    outlet: int | None = None
    late: bool = False


class Board:
    def __init__(self, fire: Callable[[Pulse], None], outputs: int = 255) -> None:
        self._fire, self._outputs = fire, outputs
        self._decoder = wire.Decoder()
        self._replies = b""
        self._next_part = self._idle_at_ns = 0
        self._go_safe(wire.BOOTED)

    @property
    def running(self) -> bool:
        """Whether parts are being announced."""
        return self._start is not None and self._passed is None

    @property
    def undecided(self) -> int:
        return sum(passing.outlet is None for passing in self._parts.values())

    def detect(self, now_ns: int) -> None:
        """A part breaks the photo-eye."""
        if not self._channel or not self._start:
            return
        if len(self._parts) + len(self._channel.waiting) >= CAPACITY:
            self._go_safe(wire.OVERRUN)
            return
        if self._passed is None:
            self._parts[self._next_part] = _Passing(now_ns, announced=True)
            self._channel.send(wire.Detected(self._next_part, clock_us(now_ns)))
        else:
            self._parts[self._next_part] = _Passing(now_ns, announced=False, outlet=self._start.failsafe_outlet)
            self._passed += 1
        self._next_part = (self._next_part + 1) % 2**32

    def receive(self, data: bytes, now_ns: int) -> None:
        self._advance(now_ns)
        for packet in self._decoder.feed(data):
            if isinstance(packet.message, wire.Hello):
                self._greet(packet.message, now_ns)
            elif isinstance(packet.message, wire.SESSIONLESS):
                continue
            elif self._channel and self._channel.accept(packet, now_ns):
                self._act(packet.message, now_ns)

    def transmit(self, now_ns: int) -> bytes:
        """Fire the gates that are due, and return the bytes that are."""
        self._advance(now_ns)
        replies, self._replies = self._replies, b""
        if self._channel:
            return replies + self._channel.transmit(now_ns)
        if now_ns < self._idle_at_ns:
            return replies
        self._idle_at_ns = now_ns + HEARTBEAT_NS
        return replies + wire.encode(wire.Packet(wire.Idle(self._reason)), 0)

    def _go_safe(self, reason: int) -> None:
        self._reason, self._idle_at_ns = reason, 0
        self._channel: Channel | None = None
        self._start: wire.Start | None = None
        self._gates: dict[int, wire.Gate] = {}
        self._parts: dict[int, _Passing] = {}
        self._passed: int | None = None  # parts detected since Stop
        self._silence_ns = _SETUP_SILENCE_NS

    def _greet(self, hello: wire.Hello, now_ns: int) -> None:
        if not self._channel or self._channel.session != hello.session:
            self._go_safe(wire.BOOTED)
            if hello.version == wire.VERSION:
                self._channel = Channel(hello.session, now_ns)
                self._decoder.session = hello.session
        self._replies += wire.encode(wire.Packet(wire.Welcome(wire.VERSION, hello.session, self._outputs)), 0)

    def _act(self, message: wire.Message, now_ns: int) -> None:
        match message:
            case wire.Gate():
                self._gates[message.outlet] = message
            case wire.Start():
                self._start, self._next_part = message, message.first_part
                self._silence_ns = message.silence_ms * 1_000_000
                # Whatever already lies between the photo-eye and the gate has not been inspected.
                if gate := self._gates.get(message.failsafe_outlet):
                    self._fire(Pulse(None, gate.outlet, now_ns, 1000 * (gate.after_us + gate.pulse_us)))
            case wire.Verdict(part, outlet) if part in self._parts and self._parts[part].outlet is None:
                self._parts[part].outlet = outlet
            case wire.Stop():
                self._passed = 0

    def _advance(self, now_ns: int) -> None:
        channel, start = self._channel, self._start
        if channel and now_ns - channel.heard_at_ns > self._silence_ns:
            self._go_safe(wire.HOST_SILENT)
            return
        if not channel or not start:
            return
        for part, passing in list(self._parts.items()):
            age_us = (now_ns - passing.detected_at_ns) // 1000
            if passing.outlet is None and age_us >= start.deadline_us:
                passing.outlet, passing.late = start.failsafe_outlet, True
            if passing.outlet is None:
                continue
            if gate := self._gates.get(passing.outlet):
                if age_us < gate.after_us:
                    continue
                self._fire(Pulse(part, gate.outlet, now_ns, 1000 * gate.pulse_us))
            del self._parts[part]
            if passing.announced:
                channel.send(wire.Done(part, gate.outlet if gate else 0, passing.late))
        if self._passed is not None and not any(passing.announced for passing in self._parts.values()):
            channel.send(wire.Stopped(self._passed))
            self._start, self._parts = None, {}
