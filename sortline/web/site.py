"""What the dashboard's process is told about its station."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Site:
    name: str
    records: str
    loopback: bool = True
    names: list[str] = field(default_factory=list)  # by which browsers may call it, besides its addresses
    password: str | None = field(default=None, repr=False)
    pin: str | None = field(default=None, repr=False)
