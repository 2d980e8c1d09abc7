"""The `carrier` trigger."""

from typing import Any

from edge.errors import SortlineError
from edge.line.job import Jobs
from edge.line.pulsed import PulseFollower
from edge.station import Station


def carrier_follower(station: Station, jobs: Jobs) -> PulseFollower[Any]:
    raise SortlineError('trigger = "carrier" is not built yet; set trigger = "sensor" in [line]')
