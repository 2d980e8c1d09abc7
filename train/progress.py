"""Progress bars and remarks, on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def say(self, remark: str) -> None:
        self._console.print(remark)

    def note(self, remark: str) -> None:
        """For a log, which shows no bars."""
        if not self._console.is_terminal:
            self.say(remark)

    def track(self, items: Iterable[Item], total: int, doing: str) -> Iterable[Item]:
        return track(items, doing, total, console=self._console, transient=True, disable=not self._console.is_terminal)
