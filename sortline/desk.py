"""What people can ask of a running station. Each change, and each refusal, goes into the audit log."""

import unicodedata
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from edge.errors import SortlineError
from edge.line.loop import Line
from edge.records.recorder import Recorder

MAX_NAME = 64


class Desk:
    """Its commands run in the command socket's threads, never on the loop."""

    def __init__(self, line: Line, recorder: Recorder) -> None:
        self._line, self._recorder = line, recorder
        self._changes: dict[str, Callable[..., str]] = {
            "reset": self._reset,
            "pause": self._pause,
            "fire": self._fire,
            "lot": self._lot,
        }

    def obey(self, command: str, arguments: dict[str, Any]) -> dict[str, Any]:
        who = arguments.pop("who", "terminal")
        if command == "status":
            return self._status()
        if command not in self._changes:
            raise SortlineError(f"the station knows no command {command!r}")
        try:
            text = self._changes[command](**arguments)
        except SortlineError as error:
            self._recorder.note("refused", f"{command}: {error}", who)
            raise
        self._recorder.note(command, text, who)
        return {"text": text}

    def _status(self) -> dict[str, Any]:
        line, station = self._line, self._line.station
        return line.tally.summary() | {
            "state": line.state,
            "alarms": {name: asdict(alarm) for name, alarm in dict(line.alarms.active).items()},
            "labels": dict(line.tally.labels),
            "recent": line.tally.recent(),
            "deadline_ms": station.deadline_ms,
            "supervised": station.controller.supervised,
            "lot": self._recorder.lot,
            "unrecorded": self._recorder.unrecorded,
            "unwritten": self._recorder.waiting,
        }

    def _reset(self) -> str:
        self._line.reset()
        return "The line was reset."

    def _pause(self) -> str:
        self._line.pause()
        return "The line was paused."

    def _fire(self, gate: int) -> str:
        self._line.fire(gate)
        return f"Gate {gate} was test-fired."

    def _lot(self, name: str) -> str:
        before, name = self._recorder.lot, _clean(name)
        self._recorder.start_lot(name or None)
        return f"Lot {name} was started." if name else f"Lot {before} was ended." if before else "No lot was running."


def _clean(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if len(name) > MAX_NAME or any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise SortlineError(f"a name has at most {MAX_NAME} characters, and no control characters; choose another")
    return name
