"""Results and alarms to an MQTT broker."""

from contextlib import AbstractContextManager

from edge.errors import SortlineError
from edge.line.loop import Line


def publishing(line: Line) -> AbstractContextManager[None]:
    raise SortlineError("MQTT is not built yet; leave [mqtt] out")
