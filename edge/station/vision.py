"""[vision]: how parts are found on a free belt."""

from edge.settings import Settings


class VisionSettings(Settings):
    pass
