"""The native protocol's messages and frames. docs/protocol.md is the specification."""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

VERSION = 1
SYNC = 0xA5
MAX_US = 2**31 - 1
_HEADER, _CRC = 5, 4


class Hello(NamedTuple):
    version: int
    session: int


class Welcome(NamedTuple):
    version: int
    session: int
    outputs: int


class Idle(NamedTuple):
    reason: int


class Heartbeat(NamedTuple):
    clock_us: int


class Gate(NamedTuple):
    output: int
    outlet: int
    after_us: int
    pulse_us: int


class Start(NamedTuple):
    first_part: int
    failsafe_outlet: int
    deadline_us: int
    silence_ms: int


class Verdict(NamedTuple):
    part: int
    outlet: int


class Stop(NamedTuple):
    pass


class Detected(NamedTuple):
    part: int
    clock_us: int


class Done(NamedTuple):
    part: int
    outlet: int
    late: int


class Stopped(NamedTuple):
    passed: int


Message = Hello | Welcome | Idle | Heartbeat | Gate | Start | Verdict | Stop | Detected | Done | Stopped

BOOTED, HOST_SILENT, OVERRUN = range(3)  # why a controller is idle

_KINDS: dict[int, tuple[type[Message], struct.Struct]] = {
    0x01: (Hello, struct.Struct("<BI")),
    0x02: (Welcome, struct.Struct("<BIB")),
    0x03: (Idle, struct.Struct("<B")),
    0x04: (Heartbeat, struct.Struct("<I")),
    0x10: (Gate, struct.Struct("<BBII")),
    0x11: (Start, struct.Struct("<IBIH")),
    0x12: (Verdict, struct.Struct("<IB")),
    0x13: (Stop, struct.Struct("<")),
    0x20: (Detected, struct.Struct("<II")),
    0x21: (Done, struct.Struct("<IBB")),
    0x22: (Stopped, struct.Struct("<H")),
}
_CODES = {kind: code for code, (kind, _) in _KINDS.items()}
SESSIONLESS = (Hello, Welcome, Idle)


class Packet(NamedTuple):
    message: Message
    sequence: int = 0
    acknowledged: int = 0


def encode(packet: Packet, session: int) -> bytes:
    kind = type(packet.message)
    code = _CODES[kind]
    payload = _KINDS[code][1].pack(*packet.message)
    body = bytes([code, len(payload), packet.sequence, packet.acknowledged]) + payload
    return bytes([SYNC]) + body + _checksum(kind, body, session)


def _checksum(kind: type[Message], body: bytes, session: int) -> bytes:
    """Starting the CRC from the session's number makes a frame of any other session fail it."""
    return zlib.crc32(body, 0 if kind in SESSIONLESS else session).to_bytes(_CRC, "little")


class Decoder:
    """Finds frames in a stream of bytes, and passes over everything else."""

    def __init__(self) -> None:
        self.session = 0
        self._bytes = bytearray()

    def feed(self, data: bytes) -> Iterator[Packet]:
        """Lazy, so that a handshake can change `session` for the frames that follow it."""
        stream = self._bytes
        stream += data
        while (start := stream.find(SYNC)) >= 0:
            del stream[:start]
            if len(stream) < _HEADER:
                return
            kind, layout = _KINDS.get(stream[1], (None, None))
            if kind is None or layout is None or stream[2] != layout.size:
                del stream[0]
                continue
            end = _HEADER + layout.size
            if len(stream) < end + _CRC:
                return
            if stream[end : end + _CRC] != _checksum(kind, bytes(stream[1:end]), self.session):
                del stream[0]
                continue
            packet = Packet(kind(*layout.unpack_from(stream, _HEADER)), stream[3], stream[4])
            del stream[: end + _CRC]
            yield packet
        stream.clear()
