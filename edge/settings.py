"""The base of everything that is read from a station file or a model's manifest."""

import difflib
import json
import unicodedata
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from edge.errors import SortlineError

Kind = TypeVar("Kind", bound="Settings")


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}; {suggest(key, list(cls.model_fields))}")
        return given


def read_json(kind: type[Kind], path: Path, what: str, fix: str, newest: int, max_mb: int) -> Kind:
    """A file that sortline wrote, with a `format` number."""
    try:
        if path.stat().st_size > max_mb << 20:
            raise ValueError(f"it is over {max_mb} MB")
        content = json.loads(path.read_bytes())
        if content["format"] > newest:
            raise SortlineError(f"{path} has format {content['format']}, from a newer sortline; upgrade this one")
        return kind.model_validate_json(json.dumps(content))
    except OSError as error:
        raise SortlineError(f"cannot read the {what} {path}: {error.strerror}; {fix}") from error
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise SortlineError(f"{path} is damaged or not a {what} ({cause}); {fix}") from error


def is_plain(name: str) -> bool:
    """Whether it has no control character, and no byte that was not text."""
    return all(unicodedata.category(character) not in ("Cc", "Cs") for character in name)


def suggest(word: str, known: list[str]) -> str:
    """Point to the nearest known word, or list them all."""
    by_spelling = {name.casefold(): name for name in known}
    if nearest := difflib.get_close_matches(word.casefold(), by_spelling, n=1):
        return f"did you mean {by_spelling[nearest[0]]!r}?"
    return "choose from " + ", ".join(map(repr, known))


def explain(error: ValidationError) -> str:
    """The first complaint as one line, with lists counted from 1: `rule 2, outlet: ...`."""
    first = error.errors()[0]
    place = "".join(f" {step + 1}" if isinstance(step, int) else f", {step}" for step in first["loc"])
    message = "is missing" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
    return f"{place[2:]}: {message}" if place else message
