"""The `sensor` trigger: a photo-eye marks each part, and each picture holds one."""

from edge.camera import Missed, Shot
from edge.controller import Triggered
from edge.line.found import Batch, Found, Mark, Scene
from edge.line.job import Jobs
from edge.outcome import Decision


class Sensor:
    blind: str | None = None  # a dark picture holds no part, and a run of those raises the alarm

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def look(self, shot: Shot) -> tuple[Decision, Scene]:
        job = self._jobs.current
        part = job.classify(*shot.frames)
        decision = job.decide(part, shot.source)
        return decision, Scene(shot.frame, [Mark(part.box, part.label or "", decision)] if part.box else [])

    def place(self, trigger: Triggered, seen: Decision | Missed) -> list[Batch]:
        decision = self._jobs.current.fail(seen.outcome, seen.reason) if isinstance(seen, Missed) else seen
        return [Batch([Found(decision, trigger.at_ns, trigger.belt_mm)], trigger.index)]

    def reached_mm(self, heard_mm: float) -> float:
        return heard_mm

    def flush(self, reason: str) -> list[Batch]:
        return []
