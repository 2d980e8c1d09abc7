"""What is wrong with a station now, in plain words."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Alarm:
    text: str
    since: float  # Unix seconds


class Alarms:
    """By name: `stopped`, `camera`, `controller`, `blind`, `records` and so on. Each name belongs to one thread."""

    def __init__(self) -> None:
        self.active: dict[str, Alarm] = {}  # a reader in another thread takes a copy
        self.listeners: list[Callable[[str, str | None], None]] = []  # called on the loop too, so they must not wait

    def set(self, name: str, text: str | None) -> None:
        """Raise it, or with None clear it."""
        before = self.active.get(name)
        if text == (before and before.text):
            return
        if text is None:
            del self.active[name]
        else:
            self.active[name] = Alarm(text, time.time_ns() / 1e9)
        for listener in self.listeners:
            listener(name, text)
