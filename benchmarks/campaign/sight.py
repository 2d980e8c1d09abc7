"""Stand-ins for the pixels and the network, which tell the truth about what a frame would show."""

from typing import Any

from benchmarks.campaign.plant import PART_MM, Item, Plant
from edge.camera.reopening import ReopeningCamera
from edge.frame import Box
from edge.line.assembly import pulsed
from edge.line.found import Trigger
from edge.line.job import Job, Jobs
from edge.line.rules import Rules
from edge.line.sensor import Sensor
from edge.outcome import Part

_THINKING_S = 0.002


def sight(plant: Plant, camera: ReopeningCamera) -> tuple[Jobs, Trigger]:
    station = plant.station

    class TrueJob(Job):
        def classify(self, frame: Any, right: Any = None) -> Part:
            plant.run(_THINKING_S)
            seen = plant.between(frame.belt_mm - PART_MM / 2, frame.belt_mm + PART_MM / 2)
            return (
                _verdict(seen[0])
                if len(seen) == 1
                else Part(None, 0, None, "several parts" if seen else "no part found")
            )

    jobs = Jobs(TrueJob(None, Rules(station.rule, station.line.failsafe_outlet)))
    return jobs, pulsed(station, camera, Sensor(jobs), lambda: plant.now_ns)


def _verdict(item: Item) -> Part:
    """Its box tells which part a record is about."""
    item.inspected = True
    return Part(item.kind, 1.0, Box(item.number, 0, 1, 1))
