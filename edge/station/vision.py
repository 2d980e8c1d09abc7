"""[vision]: how parts are found on a free belt."""

from typing import Annotated, Literal

from pydantic import Field

from edge.settings import Settings
from edge.station.kinds import Lower, Whole


class VisionSettings(Settings):
    cells: Whole = Field(320, ge=64, le=1280)
    views: Whole = Field(3, ge=1, le=20)
    cut: Annotated[Literal["none", "necks", "creases", "rims"], Lower] | None = None
