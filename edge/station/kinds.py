"""The kinds of value that several sections of the station file take."""

import os
import unicodedata
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

Item = TypeVar("Item")


def beside_station(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "") / os.path.expanduser(path)  # noqa: PTH111, since Path's raises for an unknown user


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


Beside = Annotated[Path, AfterValidator(beside_station)]
OneOrMore = Annotated[list[Item], BeforeValidator(lambda given: given if isinstance(given, list) else [given])]
Lower = BeforeValidator(lambda given: given.strip().lower() if isinstance(given, str) else given)
Whole = Annotated[int, BeforeValidator(_no_truth_value)]
Outlet = Annotated[Whole, Field(ge=0, le=255)]
Label = Annotated[
    str, Field(coerce_numbers_to_str=True), AfterValidator(lambda name: unicodedata.normalize("NFC", name))
]
