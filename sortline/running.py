"""A station in a terminal: start-up, the status line, signals and the summary."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from edge.backend import BackendName
from edge.camera import Camera
from edge.camera.sources import open_cameras
from edge.errors import LineFaultError
from edge.line.assembly import run_line
from edge.line.loop import Judge
from edge.line.tally import Tally
from edge.model.inspector import find_only, sample
from edge.records import Recorder
from edge.station import Station
from sortline.cli.options import report
from sortline.loading import load

log = logging.getLogger("sortline")


def run_station(
    station: Station, backend: BackendName, parts: int | None, as_json: bool, camera: Camera | None = None
) -> None:
    model = load(station.model, backend, station.rig) if station.model else None
    station.check_model(model.manifest if model else None)
    judge: Judge = model.classify if model else find_only
    if not model:
        find_only(sample(96, 96))  # compiled before the first part
    tally, fault = Tally(), None

    def ready() -> None:
        log.info(
            "Ready: %s, controller on %s.",
            " and ".join(each.source for each in station.camera),
            station.controller.port,
        )

    with ExitStack() as stack:
        camera = stack.enter_context(
            closing(camera or open_cameras(station.camera, model.manifest.bits if model else None))
        )
        recorder = stack.enter_context(closing(Recorder(station.records, model.identity if model else None)))
        halted = stack.enter_context(_stop_signals())
        stack.enter_context(_status_line(tally, recorder))
        try:
            run_line(station, camera, judge, recorder, tally, parts=parts, halted=halted, ready=ready)
        except LineFaultError as error:
            fault = error
    summary = tally.summary() | {"backend": model.backend if model else "cpu", "unrecorded": recorder.unrecorded}
    names = {rule.outlet: f" ({', '.join(rule.label)})" for rule in reversed(station.rule) if rule.label}
    names[station.line.failsafe_outlet] = " (fail-safe)"
    outlets = "".join(
        f"\n  outlet {outlet}{names.get(outlet, '')}: {count}" for outlet, count in sorted(tally.outlets.items())
    )
    report(summary, _describe(tally) + outlets, as_json)
    if fault:
        raise fault
    if recorder.unrecorded:
        raise LineFaultError(
            f"{recorder.unrecorded} parts were sorted but not recorded ({recorder.trouble or 'the disk was too slow'})"
        )


def _describe(tally: Tally) -> str:
    text = f"{tally.parts} parts" + "".join(
        f", {count} {outcome}" for outcome, count in tally.outcomes.items() if count
    )
    if (median := tally.latency_ms(0.5)) is not None:
        text += f"; frame to signal {median} ms, p99 {tally.latency_ms(0.99)} ms"
    return text


@contextmanager
def _stop_signals() -> Iterator[Callable[[], bool]]:
    """SIGINT and SIGTERM ask the line to finish the parts on their way."""
    caught: list[int] = []
    numbers = signal.SIGINT, signal.SIGTERM
    before = [signal.signal(number, lambda number, _: caught.append(number)) for number in numbers]
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@contextmanager
def _status_line(tally: Tally, recorder: Recorder) -> Iterator[None]:
    """Written from a thread, because a stalled terminal must not stall the loop."""
    done = threading.Event()

    def show() -> None:
        parts, at = 0, time.monotonic()
        while not done.wait(0.5):
            rate = (tally.parts - parts) / (time.monotonic() - at)
            parts, at = tally.parts, time.monotonic()
            trouble = f"NOT RECORDING ({recorder.trouble}): " if recorder.trouble else ""
            # Wrapping is off while the line is written, so that a narrow terminal does not scroll.
            print(
                f"\r\033[?7l{trouble}{rate:.0f}/s, {_describe(tally)}\033[K\033[?7h",
                end="",
                file=sys.stderr,
                flush=True,
            )
        print("\r\033[K", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, name="status line", daemon=True)
    if sys.stderr.isatty():
        thread.start()
    try:
        yield
    finally:
        done.set()
        if thread.is_alive():
            thread.join()
