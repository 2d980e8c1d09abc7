"""The loop."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from edge.camera import Camera, Missed
from edge.controller import Announced, Controller
from edge.errors import SortlineError
from edge.line.ledger import Ledger
from edge.line.rules import Rules
from edge.line.triggers import Trigger
from edge.outcome import Decision, Part

Judge = Callable[..., Part]  # of a frame, or of a left and a right one


def look(camera: Camera, judge: Judge, rules: Rules, timeout_s: float) -> Decision | None:
    """The decision on the camera's next frame, if one comes in time."""
    shot = camera.grab(timeout_s)
    if shot is None:
        return None
    if isinstance(shot, Missed):
        return rules.fail("lost", shot.reason)
    received_ns = time.monotonic_ns()
    try:
        decision = rules.decide(judge(*shot.frames))
    except SortlineError:  # the station is set up wrongly, so every later part would fail too
        raise
    except Exception as error:  # whatever went wrong, this part must still take the fail-safe outlet
        decision = rules.fail("error", f"{type(error).__name__}: {error}")
    return replace(decision, source=shot.source, received_ns=received_ns)


def sort(
    trigger: Trigger, controller: Controller, ledger: Ledger, parts: int | None, halted: Callable[[], bool]
) -> None:
    """Run until there have been that many parts, or `halted()`, and the controller has settled them all."""
    limit = math.inf if parts is None else parts
    reason = "it passed while the station was stopping"
    try:
        while not controller.stopped:
            accepting = ledger.detected < limit and not halted()
            if not accepting:
                controller.stop()
            for part, decision in trigger.answer(accepting):
                controller.send(part, decision)
                ledger.decide(part, decision, time.monotonic_ns())
            for event in controller.poll(trigger.patience_s):
                if isinstance(event, Announced):
                    ledger.detect(event.at_ns)
                    trigger.announce(event)
                else:
                    ledger.settle(event)
    except BaseException as error:
        reason = str(error)
        raise
    finally:
        ledger.abandon(reason)
