"""The password and the supervisor's PIN."""

import hmac
import math
import secrets
import time
from collections.abc import Callable
from typing import TypeVar

from sortline.web.replies import RefusalError

_FREE_TRIES = 5
_FIRST_WAIT_S, _LONGEST_WAIT_S = 30, 900
_MAX_REMEMBERED = 1000
IDLE_S = 300
Value = TypeVar("Value")


class Secret:
    """After five wrong guesses in a row a guesser must wait, and twice as long after each one more."""

    def __init__(self, value: str, now_s: Callable[[], float] = time.monotonic) -> None:
        self._value, self._now_s = value.encode(), now_s
        self._guessers: dict[str, tuple[int, float]] = {}  # their wrong guesses, and when they may try again

    def matches(self, guess: bytes, guesser: str = "") -> bool:
        wrong, allowed_s = self._guessers.get(guesser, (0, 0.0))
        if (wait_s := math.ceil(allowed_s - self._now_s())) > 0:
            raise RefusalError(429, f"too many wrong tries; wait {wait_s} s", {"Retry-After": str(wait_s)})
        self._guessers.pop(guesser, None)
        if hmac.compare_digest(guess, self._value):
            return True
        over = wrong + 1 - _FREE_TRIES
        wait_s = min(_FIRST_WAIT_S << min(over, 10), _LONGEST_WAIT_S) if over >= 0 else 0
        _remember(self._guessers, guesser, (wrong + 1, self._now_s() + wait_s))
        return False


class Supervisors:
    """The right PIN gives a token, which lapses when it is not used."""

    def __init__(self, pin: str | None, now_s: Callable[[], float] = time.monotonic) -> None:
        self._pin, self._now_s = Secret(pin, now_s) if pin else None, now_s
        self._tokens: dict[str, float] = {}

    def unlock(self, guess: str) -> str | None:
        if not self._secret().matches(guess.encode(errors="replace")):
            return None
        _remember(self._tokens, token := secrets.token_urlsafe(), self._now_s())
        return token

    def lock(self, token: str) -> None:
        self._tokens.pop(token, None)

    def check(self, token: str) -> None:
        self._secret()
        if self._now_s() - self._tokens.get(token, -math.inf) > IDLE_S:
            raise RefusalError(403, "this needs the supervisor's PIN")
        self._tokens[token] = self._now_s()

    def _secret(self) -> Secret:
        if not self._pin:
            raise RefusalError(403, 'this is off: no PIN is set; add pin = "DIGITS" under [dashboard], and restart')
        return self._pin


def _remember(known: dict[str, Value], key: str, value: Value) -> None:
    known[key] = value
    if len(known) > _MAX_REMEMBERED:
        del known[next(iter(known))]
