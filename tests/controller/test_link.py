"""Both ends' state machines against each other, in simulated time."""

import random

import pytest

from edge.controller import Announced, Settled, wire
from edge.controller.host import Host, RemoteClock
from edge.sim.board import Board

MS = 1_000_000
GATES = [wire.Gate(0, 1, 270_000, 50_000), wire.Gate(1, 2, 400_000, 50_000)]


class Link:
    def __init__(self, wire_does=lambda data: data, first_part=1, failsafe=0, outputs=4, now_ns=0):
        self.pulses, self.events, self.now_ns, self.wire_does = [], [], now_ns, wire_does
        self.board = Board(self.pulses.append, outputs)
        self.host = Host(77, GATES, wire.Start(first_part, failsafe, 270_000, 1000))

    def run(self, ms, host_alive=True, answer=None):
        for _ in range(ms):
            self.now_ns += MS
            if host_alive:
                self.board.receive(self.wire_does(self.host.transmit(self.now_ns)), self.now_ns)
            reply = self.wire_does(self.board.transmit(self.now_ns))
            for event in self.host.receive(reply, self.now_ns) if host_alive else ():
                self.events.append(event)
                if answer and isinstance(event, Announced):
                    self.host.verdict(event.part, answer(event.part))
        return self

    def detect(self):
        self.board.detect(self.now_ns)
        return self.now_ns

    @property
    def settled(self):
        return [event for event in self.events if isinstance(event, Settled)]


def test_a_gate_fires_on_time_however_long_the_verdict_took_and_a_late_one_fires_nothing():
    link, times = Link().run(10), []
    for part, thinking_ms in enumerate([20, 150, 400, 20], 1):
        times.append(link.detect())
        link.run(thinking_ms).host.verdict(part, 1)
        link.run(500 - thinking_ms)
    assert [(pulse.part, pulse.at_ns - times[pulse.part - 1]) for pulse in link.pulses] == [
        (n, 270 * MS) for n in (1, 2, 4)
    ]
    assert link.settled == [Settled(1, 1), Settled(2, 1), Settled(3, 0, late=True), Settled(4, 1)]


@pytest.mark.parametrize("seed", range(4))
def test_a_bad_wire_never_sends_a_part_to_the_wrong_outlet(seed):
    chance = random.Random(seed)

    def mangle(data):
        spoilt = bytes(byte ^ chance.getrandbits(8) if chance.random() < 0.004 else byte for byte in data)
        return chance.choices([spoilt, spoilt * 2, spoilt[1:], b""], [94, 2, 2, 2])[0]

    # The part numbers and the controller's clock both pass 2**32 on the way.
    first = 2**32 - 100
    link = Link(mangle, first, now_ns=(2**32 - 3_000_000) * 1000).run(1000)
    for _ in range(600):
        link.detect()
        link.run(20, answer=lambda part: part % 3)
    link.run(1000, answer=lambda part: part % 3)
    assert link.host.fault is None
    assert sorted(event.part for event in link.settled) == list(range(first, first + 600))
    assert all(event.outlet == (0 if event.late else event.part % 3) for event in link.settled)
    assert sum(event.late for event in link.settled) < 12
    fired = sorted((pulse.part, pulse.outlet) for pulse in link.pulses)
    assert fired == sorted((event.part % 2**32, event.outlet) for event in link.settled if event.outlet)


def test_the_board_goes_safe_alone_and_the_host_learns_of_it():
    link = Link().run(10).run(1100, host_alive=False)
    assert not link.board.running
    assert link.run(200).host.fault


def test_a_restart_is_noticed():
    link = Link().run(10)
    link.board = Board(link.pulses.append)
    assert "restarted" in link.run(5).host.fault


def test_a_silent_controller_is_noticed():
    link = Link().run(10)
    link.wire_does = lambda data: b""
    assert link.run(900).host.fault is None
    assert "fell silent" in link.run(200).host.fault


def test_nothing_is_ready_before_a_handshake():
    link = Link(lambda data: b"\xa5\x02 booting\r\n").run(2000)
    assert not link.host.connected
    link.wire_does = lambda data: data
    assert link.run(300).board.running


def test_another_version_or_too_few_outputs_is_refused():
    host = Link().host
    host.receive(wire.encode(wire.Packet(wire.Welcome(2, 77, 4)), 0), 0)
    assert "protocol 2" in host.fault
    assert "needs 2 gate outputs" in Link(outputs=1).run(10).host.fault


def test_a_line_that_fires_to_reject_clears_the_belt_and_rejects_what_it_has_no_verdict_for():
    link = Link(failsafe=2).run(10)
    link.detect()
    assert link.run(500).settled == [Settled(1, 2, late=True)]
    assert [(pulse.part, pulse.outlet, pulse.length_ns) for pulse in link.pulses] == [
        (None, 2, 450 * MS),
        (1, 2, 50 * MS),
    ]


def test_a_stop_waits_for_the_parts_on_their_way_and_counts_those_that_pass_meanwhile():
    link = Link().run(10)
    link.detect()
    link.run(5, answer=lambda part: 2).host.stop()
    link.run(100).detect()
    assert not link.run(200).host.stopped
    assert link.run(200).host.stopped
    assert link.settled == [Settled(1, 2)]
    assert [event.part for event in link.events if isinstance(event, Announced)] == [1, 2]


@pytest.mark.parametrize("rate", [0.995, 1, 1.005])
def test_an_announcement_read_after_a_stall_keeps_its_own_time(rate):
    clock = RemoteClock()
    for ms in range(0, 5000, 100):
        clock.observe(int(ms * 1000 * rate) + 123, (ms + 2) * MS)
    assert clock.observe(int(5_000_000 * rate) + 123, 5400 * MS) == pytest.approx(5003 * MS, abs=1.1 * MS)
