"""[teaching]"""

from edge.settings import Settings


class TeachingSettings(Settings):
    pass
