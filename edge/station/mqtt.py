"""[mqtt]"""

import re
import socket
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr, model_validator

from edge.settings import Settings
from edge.station.kinds import Beside, Whole


def _check_host(host: str) -> str:
    # What was given is never quoted, since a URL may hold a password.
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[\da-fA-F]*(:[\da-fA-F]*){2,7}", host, re.ASCII):
        raise ValueError(
            "it should be only a name or an address; port, username, password and tls are keys of their own"
        )
    return host


def _check_topic(topic: str) -> str:
    if not topic.strip("/") or topic.startswith("$") or {"+", "#"} & set(topic) or not topic.isprintable():
        raise ValueError('it should be like "plant/line-1", with no + or #, and no $ at its start')
    return topic.rstrip("/")


class MqttSettings(Settings):
    host: Annotated[str, Field(max_length=253), AfterValidator(_check_host)]
    port: Whole | None = Field(None, ge=1, le=65_535)
    topic: Annotated[str, Field(max_length=200), AfterValidator(_check_topic)] = Field(
        default_factory=lambda: f"sortline/{socket.gethostname()}"
    )
    username: str | None = Field(None, min_length=1, max_length=1000)
    password: SecretStr | None = Field(None, max_length=10_000)
    password_file: Beside | None = None
    tls: bool = False
    ca_file: Beside | None = None
    cert_file: Beside | None = None
    key_file: Beside | None = None

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.tls else 1883)

    @model_validator(mode="after")
    def _can_work(self) -> "MqttSettings":
        if self.password is not None and self.password_file:
            raise ValueError("give password or password_file, but not both")
        if (self.password is not None or self.password_file) and not self.username:
            raise ValueError("a password needs a username")
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("a certificate needs tls = true")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self
