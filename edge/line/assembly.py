"""Put a line together from its station file."""

import gc
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from edge.camera import Camera
from edge.controller import Controller, wire
from edge.controller.native import NativeController
from edge.controller.port import Port
from edge.controller.text import TextController
from edge.line import loop, triggers
from edge.line.ledger import Entry, Ledger
from edge.line.rules import Rules
from edge.line.tally import Tally
from edge.records import Recorder
from edge.sim.controller import SimulatedController
from edge.station import Station

_SILENCE_MS = 1000
_SIM_SILENCE_MS = 60_000  # nothing moves, so a busy computer is no danger
_SIM_DEADLINE_US = 500_000


def run_line(
    station: Station,
    camera: Camera,
    judge: loop.Judge,
    recorder: Recorder,
    tally: Tally,
    *,
    parts: int | None = None,
    halted: Callable[[], bool] = lambda: False,
    ready: Callable[[], None] = lambda: None,
) -> None:
    def close(entry: Entry) -> None:
        tally.add(entry)
        recorder.add(entry)

    parts = min((count for count in (parts, camera.length) if count is not None), default=None)
    settings = station.camera[0]
    rules = Rules(station.rule, station.line.failsafe_outlet)
    ledger = Ledger(recorder.next_part, rules.failsafe_outlet, close)
    look, lost = partial(loop.look, camera, judge, rules), partial(rules.fail, "lost")
    max_delay_ns = int(settings.max_delay_ms * 1e6)
    with ExitStack() as stack:
        # What start-up made lives to the end: the collector need not stop the loop to look through it.
        gc.freeze()
        stack.callback(gc.unfreeze)
        controller = _connect(station, recorder.next_part, parts, stack)
        trigger: triggers.Trigger
        if station.controller.protocol == "text":
            trigger = triggers.OnFrame(camera, look, ledger, settings.fps)
        elif settings.wired:
            trigger = triggers.OnWire(look, lost, max_delay_ns)
        else:
            trigger = triggers.OnAnnouncement(camera, look, lost, max_delay_ns)
        camera.start()
        ready()
        loop.sort(trigger, controller, ledger, parts, halted)


def _connect(station: Station, first_part: int, parts: int | None, stack: ExitStack) -> Controller:
    settings, per_second = station.controller, station.camera[0].fps
    simulated = settings.port == "sim"
    name = stack.enter_context(closing(SimulatedController(parts, per_second))).port if simulated else settings.port
    port = stack.enter_context(closing(Port(name, settings.baud)))
    if settings.protocol == "text":
        return TextController(port, settings.template)
    gates = [
        wire.Gate(
            index if gate.output is None else gate.output,
            gate.outlet,
            station.after_us(gate),
            round(gate.pulse_ms * 1000),
        )
        for index, gate in enumerate(station.gate)
    ]
    deadline_us = min((gate.after_us for gate in gates), default=_SIM_DEADLINE_US if per_second else wire.MAX_US)
    if simulated and not gates:
        gates = [wire.Gate(index, outlet, 0, 0) for index, outlet in enumerate(station.gated_outlets)]
    start = wire.Start(
        first_part, station.line.failsafe_outlet, deadline_us, _SIM_SILENCE_MS if simulated else _SILENCE_MS
    )
    return NativeController(port, gates, start)
