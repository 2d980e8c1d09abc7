"""[carrier]: where the pockets lie."""

from typing import Annotated

from pydantic import Field, model_validator

from edge.settings import Settings
from edge.station.kinds import Beside, OneOrMore, Whole


class CarrierSettings(Settings):
    pockets: OneOrMore[Beside] = Field([])  # a file for each camera
    offsets: OneOrMore[Annotated[Whole, Field(ge=0, le=64)]] = Field([])  # in pitches, to each camera's first pocket

    @model_validator(mode="after")
    def _one_offset_each(self) -> "CarrierSettings":
        if self.offsets and (len(self.offsets) != len(self.pockets) or min(self.offsets)):
            raise ValueError("give one offset for each pockets file, and 0 for the camera that carriers reach first")
        return self
