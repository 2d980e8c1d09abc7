"""The `vision` trigger."""

from edge.errors import SortlineError
from edge.line.free import FreeFollower
from edge.line.job import Jobs
from edge.station import Station


def vision_follower(station: Station, jobs: Jobs) -> FreeFollower:
    raise SortlineError('trigger = "vision" is not built yet; set trigger = "sensor" in [line]')
