"""[carrier]: where the pockets lie."""

from edge.settings import Settings


class CarrierSettings(Settings):
    pass
