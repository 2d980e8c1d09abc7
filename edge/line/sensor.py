"""The `sensor` trigger: a photo-eye marks each part, and each picture holds one."""

from edge.camera import Missed, Shot
from edge.controller import Moved, Triggered
from edge.line.found import Batch, Found, Mark, Scene
from edge.line.job import Jobs
from edge.model.views import merge_views
from edge.outcome import Decision


class Sensor:
    blind: str | None = None  # a dark picture holds no part, and a run of those raises the alarm

    def __init__(self, jobs: Jobs, min_views: int | None = None) -> None:
        """Of several cameras, so many must see the part. By default, all."""
        self._jobs, self._min_views = jobs, min_views

    def look(self, shot: Shot) -> tuple[Decision, Scene]:
        job = self._jobs.current
        part = first = job.classify(*shot.frames)
        if shot.others:
            views = [first, *(job.classify(frame) for frame in shot.others if frame)]
            part = merge_views(
                views, job.model.manifest if job.model else None, self._min_views or 1 + len(shot.others)
            )
        decision = job.decide(part, shot.source)
        return decision, Scene(shot.frame, [Mark(first.box, part.label or "", decision)] if first.box else [])

    def place(self, trigger: Triggered, seen: Decision | Missed) -> list[Batch]:
        decision = self._jobs.current.fail(seen.outcome, seen.reason) if isinstance(seen, Missed) else seen
        return [Batch([Found(decision, trigger.at_ns, trigger.belt_mm)], trigger.index)]

    def moved(self, moved: Moved) -> None:
        """Each part has its own pulse, so the belt between them tells nothing."""

    def reached_mm(self, heard_mm: float) -> float:
        return heard_mm

    def flush(self, reason: str, ending: bool) -> list[Batch]:
        return []
