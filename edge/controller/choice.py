"""The controller that a station file names."""

from functools import partial

from edge.controller import Controller, wire
from edge.controller.gates import Gates
from edge.controller.native import NativeController
from edge.controller.port import Port
from edge.controller.text import TextController
from edge.station import Station

SILENCE_MS = 1000
_SIM_SILENCE_MS = 60_000  # nothing moves, so a busy computer is no danger
_SIM_DEADLINE_US = 500_000


def make_controller(station: Station, port: str) -> Controller:
    """Not yet open. `port` is the station's own, or the simulated controller's."""
    settings, line = station.controller, station.line
    connect = partial(Port, port, settings.baud)
    if settings.protocol == "text":
        return TextController(connect, settings.template, line.nominal_mm_s)
    return NativeController(connect, Gates(line, station.gate), start_message(station))


def start_message(station: Station) -> wire.Start:
    settings = station.controller
    simulated = settings.port == "sim"
    slack = 0 if station.gate else _SIM_DEADLINE_US if station.camera[0].fps else wire.MAX_TICKS
    return wire.Start(
        station.line.counts_per_mm is not None,
        _SIM_SILENCE_MS if simulated else SILENCE_MS,
        slack,
        round(1000 * settings.debounce_ms),
        settings.strobe_us,
    )
