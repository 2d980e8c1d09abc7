"""The host's end of the native protocol: bytes and the time go in; events and bytes come out."""

from collections.abc import Sequence

from edge.controller import Announced, Event, Settled, wire
from edge.controller.channel import Channel

_HELLO_NS = 250_000_000
_PART_WRAP = 2**32
_IDLE_REASONS = {
    wire.BOOTED: "the controller restarted; check its power and cable",
    wire.HOST_SILENT: "the controller stopped hearing this computer and went safe; check the cable and the load",
    wire.OVERRUN: "the controller has more parts on their way than it can hold; feed them more slowly",
}


class Host:
    def __init__(self, session: int, gates: Sequence[wire.Gate], start: wire.Start) -> None:
        self.fault: str | None = None  # the first one stays
        self.stopped = False
        self._session, self._gates, self._start = session, gates, start
        self._decoder = wire.Decoder()
        self._decoder.session = session
        self._channel: Channel | None = None
        self._clock = RemoteClock()
        self._hello_at_ns = 0
        self._next_part = start.first_part
        self._stopping = False

    @property
    def connected(self) -> bool:
        return self._channel is not None

    def verdict(self, part: int, outlet: int) -> None:
        if self._channel:
            self._channel.send(wire.Verdict(part % _PART_WRAP, outlet))

    def stop(self) -> None:
        if self._channel and not self._stopping:
            self._channel.send(wire.Stop())
            self._stopping = True

    def receive(self, data: bytes, now_ns: int) -> list[Event]:
        events: list[Event] = []
        for packet in self._decoder.feed(data):
            message = packet.message
            if self.fault:
                break
            if self._channel is None:
                if isinstance(message, wire.Welcome) and message.session == self._session:
                    self._connect(message, now_ns)
            elif isinstance(message, wire.Idle):
                self.fault = _IDLE_REASONS.get(
                    message.reason, f"the controller went safe, with reason {message.reason}"
                )
            elif not isinstance(message, wire.SESSIONLESS) and self._channel.accept(packet, now_ns):
                events += self._act(message, now_ns)
        if self._channel and now_ns - self._channel.heard_at_ns > self._start.silence_ms * 1_000_000:
            self.fault = self.fault or "the controller fell silent; check its power and cable"
        return events

    def transmit(self, now_ns: int) -> bytes:
        """After a fault, nothing: the silence makes the controller go safe."""
        if self.fault:
            return b""
        if self._channel:
            return self._channel.transmit(now_ns)
        if now_ns < self._hello_at_ns:
            return b""
        self._hello_at_ns = now_ns + _HELLO_NS
        return wire.encode(wire.Packet(wire.Hello(wire.VERSION, self._session)), self._session)

    def _connect(self, welcome: wire.Welcome, now_ns: int) -> None:
        needed = max((gate.output + 1 for gate in self._gates), default=0)
        if welcome.version != wire.VERSION:
            self.fault = (
                f"the controller speaks protocol {welcome.version}, not {wire.VERSION}; update the older of the two"
            )
        elif needed > welcome.outputs:
            self.fault = f"the station needs {needed} gate outputs, but the controller has {welcome.outputs}"
        else:
            self._channel = Channel(self._session, now_ns)
            for gate in self._gates:
                self._channel.send(gate)
            self._channel.send(self._start._replace(first_part=self._next_part % _PART_WRAP))

    def _act(self, message: wire.Message, now_ns: int) -> list[Event]:
        match message:
            case wire.Heartbeat(clock_us):
                self._clock.observe(clock_us, now_ns)
            case wire.Detected(part, clock_us):
                if part == self._next_part % _PART_WRAP:
                    self._next_part += 1
                    return [Announced(self._next_part - 1, self._clock.observe(clock_us, now_ns))]
                self.fault = f"the controller announced part {part}, not {self._next_part}; check its firmware"
            case wire.Done(part, outlet, late):
                return [Settled(self._next_part - (self._next_part - part) % _PART_WRAP, outlet, bool(late))]
            case wire.Stopped(passed):
                self.stopped = True
                parts = range(self._next_part, self._next_part + passed)
                return [Announced(part, now_ns) for part in parts]
        return []


class RemoteClock:
    """Puts the controller's times on the host's clock. The message that travelled fastest sets the offset."""

    _DRIFT = 0.01  # twice what a ceramic resonator is off by

    def __init__(self) -> None:
        self._last: tuple[int, int] | None = None

    def observe(self, clock_us: int, now_ns: int) -> int:
        """When, at the latest, the controller's clock showed this time, given that it is not in the future."""
        at_ns = now_ns
        if self._last:
            last_us, last_ns = self._last
            elapsed_ns = 1000 * ((clock_us - last_us + 2**31) % 2**32 - 2**31)
            at_ns = min(now_ns, last_ns + elapsed_ns + int(self._DRIFT * abs(elapsed_ns)))
        self._last = clock_us, at_ns
        return at_ns
