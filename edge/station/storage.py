"""[storage]: how much the records may take, and how they are counted."""

import re
from datetime import time
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from edge.settings import Settings
from edge.station.kinds import OneOrMore


def _time_of_day(given: Any) -> Any:
    if isinstance(given, time):
        return given.replace(second=0, microsecond=0, tzinfo=None)
    if not (isinstance(given, str) and (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", given.strip()))):
        raise ValueError('give the time at which each shift starts, as in ["06:00", "14:00"]')
    return time(int(match[1]), int(match[2]))


class StorageSettings(Settings):
    records_mb: float = Field(2000, ge=1, le=1e7)
    pictures_mb: float = Field(1000, ge=0, le=1e7)
    pictures_per_minute: float = Field(20, gt=0, le=6000)
    shifts: Annotated[OneOrMore[Annotated[time, BeforeValidator(_time_of_day)]], Field(min_length=1, max_length=24)] = (
        Field([time(6), time(14), time(22)])
    )
