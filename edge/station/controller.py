"""[controller]"""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator

from edge.controller.text import check_template
from edge.settings import Settings
from edge.station.kinds import Lower
from edge.station.line import LineSettings


class ControllerSettings(Settings):
    port: str = "sim"
    protocol: Annotated[Literal["sortline", "text"], Lower] = "sortline"
    baud: int = Field(115_200, gt=0, le=12_000_000)
    template: Annotated[str, AfterValidator(check_template)] = "{part} {outlet}\n"
    can_stop_belt: bool | None = None
    debounce_ms: float = Field(1, ge=0, le=60)
    strobe_us: int = Field(500, gt=0, le=60_000)

    @property
    def announces(self) -> bool:
        """Whether the controller tells the host of each part or pitch."""
        return self.protocol != "text"

    @property
    def supervised(self) -> bool:
        """Whether the controller acknowledges each verdict, and each end notices when the other falls silent."""
        return self.protocol != "text"

    @property
    def latches(self) -> bool:
        """Whether a fault stops a belt, which must then not start by itself."""
        return self.protocol != "text" and self.port != "sim" and self.can_stop_belt is not False

    def check(self, line: LineSettings) -> None:
        """Raise ValueError if this protocol cannot serve the line."""

    @model_validator(mode="after")
    def _fits_the_protocol(self) -> "ControllerSettings":
        if "template" in self.model_fields_set and self.protocol != "text":
            raise ValueError('a template needs protocol = "text"')
        return self
