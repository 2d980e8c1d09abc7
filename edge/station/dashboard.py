"""[dashboard]"""

from edge.settings import Settings


class DashboardSettings(Settings):
    pass
