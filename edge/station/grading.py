"""[grading]: how sizes, colour and mass are measured."""

from edge.settings import Settings


class GradingSettings(Settings):
    pass
