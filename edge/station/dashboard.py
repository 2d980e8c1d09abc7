"""[dashboard]"""

import re
from ipaddress import ip_address
from typing import Annotated

from pydantic import AfterValidator, Field, model_validator

from edge.settings import Settings
from edge.station.kinds import Label, Lower, OneOrMore, Whole


def _address(given: str) -> str:
    try:
        return str(ip_address("127.0.0.1" if given == "localhost" else given))
    except ValueError:
        raise ValueError('give one of this computer\'s IP addresses, or "0.0.0.0" for all of them') from None


def _pin(given: str) -> str:
    if not re.fullmatch(r"[0-9]{4,12}", given):
        raise ValueError("give 4 to 12 digits")
    return given


class DashboardSettings(Settings):
    enabled: bool = True
    title: Label | None = Field(None, max_length=64)
    address: Annotated[str, Lower, AfterValidator(_address)] = "127.0.0.1"
    port: Whole | None = Field(None, ge=1, le=65535)
    names: OneOrMore[Annotated[str, Lower]] = Field([])
    password: str | None = Field(None, min_length=8, max_length=200, repr=False)
    pin: Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_pin)] | None = Field(None, repr=False)

    @property
    def loopback(self) -> bool:
        return ip_address(self.address).is_loopback

    @model_validator(mode="after")
    def _others_need_a_password(self) -> "DashboardSettings":
        if not self.password and (self.names or not self.loopback):
            raise ValueError(
                f"other computers could reach it at {self.names[0] if self.loopback else self.address}; "
                "set a password of at least 8 characters"
            )
        return self
