"""From a free belt's frames to parts with their verdicts."""

import math
import statistics
from collections import deque
from dataclasses import dataclass, field, replace

from edge.belt.matching import EDGE
from edge.belt.sight import Detection, Finder, Sight
from edge.belt.tracker import MIDDLE, Track, Tracker
from edge.camera import Shot
from edge.frame import Frame
from edge.line.found import Batch, Found, Mark, Scene
from edge.line.job import Job, Jobs
from edge.model.views import merge_views
from edge.outcome import Decision, Part
from edge.station.line import LineSettings
from edge.vision.locate import Region

_BLIND_S = 0.5  # anything shorter may be a flash, or a hand
_UNSEEN = 0.5  # of the frame: after more travel than this between two usable frames, a part may have been missed
_BESIDE = 0.1  # of a row: how far a part must reach into it


@dataclass
class _Followed:
    job: Job
    views: list[Part] = field(default_factory=list)
    next_view: float = 0.0
    crowded: int = 0  # how many more of its frames showed several parts than one
    error: str | None = None
    mark: tuple[str, Decision | None] = ("", None)


class Follower:
    """It has no clock and touches no pixel itself, so a finder that makes its detections up can drive it."""

    def __init__(
        self, line: LineSettings, jobs: Jobs, finder: Finder, views: int = 3, mm_per_pixel: float | None = None
    ) -> None:
        self._line, self._jobs, self._finder, self._mm_per_pixel = line, jobs, finder, mm_per_pixel
        self._min_views = line.min_views or 1
        self._views = max(views, self._min_views)
        self._tracker = Tracker()
        self._followed: dict[Track, _Followed] = {}
        self._speeds: deque[float] = deque(maxlen=15)  # at the last crossings
        self._usable_s: float | None = None
        self._blind_s = math.inf
        self._count = 0
        self.blind: str | None = None
        self.reached_ns = 0

    def follow(self, shot: Shot, exposed_ns: int, clock_s: float) -> tuple[Batch, Scene]:
        frame, tracker = shot.frame, self._tracker
        sight = self._finder.find(frame, tracker.travel, clock_s)
        gap_s = 0 if self._usable_s is None else clock_s - self._usable_s
        unseen = sight.learning or abs(tracker.speed) * gap_s > _UNSEEN or (not tracker.speed and gap_s > 4 * _BLIND_S)
        self._blind_s = min(self._blind_s, clock_s) if sight.blind else math.inf
        self.blind = sight.blind if self._usable_s is None or clock_s - self._blind_s >= _BLIND_S else None
        if not sight.blind:
            self._usable_s = clock_s
        crossed = tracker.update(sight.detections, exposed_ns, clock_s)
        self._look(frame, sight, crossed)
        found = [self._give(track, shot, sight) for track in crossed]
        self._followed = {track: self._followed[track] for track in tracker.tracks if track in self._followed}
        self.reached_ns = exposed_ns
        marks = [
            Mark(sight.detections[track.index].box(frame, self._line.direction), *followed.mark)
            for track, followed in self._followed.items()
            if track.index is not None
        ]
        return Batch(found, unseen=unseen), Scene(frame, marks)

    def flush(self, reason: str) -> list[Found]:
        """A part is given out as it crosses, so none is under way. Those still to cross are followed on."""
        return []

    def _look(self, frame: Frame, sight: Sight, crossed: list[Track]) -> None:
        """Views are spread over the way to the middle. The frame in which a part crosses may make up for too few."""
        due: dict[tuple[int, int], tuple[Frame, list[tuple[_Followed, Detection, Region]]]] = {}
        for track in self._tracker.tracks:
            if track.index is None or (track.given and track not in crossed):
                continue
            followed = self._followed.get(track) or self._followed.setdefault(track, _Followed(self._jobs.current))
            seen = sight.detections[track.index]
            if sight.learning or not _usable(seen, followed.job):
                continue
            followed.crowded += 1 if seen.several else -1
            if track.given:
                wanted = len(followed.views) < self._min_views
            else:
                wanted = followed.next_view <= track.along < MIDDLE and len(followed.views) < self._views
            # A view in which it has run together with a neighbour, or fallen to pieces, shows something else.
            if wanted and 0.7 < seen.length * seen.width / (track.length * track.width) < 1.4:
                followed.job = followed.job if followed.views else self._jobs.current
                followed.next_view = track.along + (MIDDLE - track.along) / (self._views - len(followed.views) + 0.5)
                picture, region = self._finder.cut_out(frame, track.index)
                due.setdefault((id(followed.job), id(picture)), (picture, []))[1].append((followed, seen, region))
        for picture, batch in due.values():
            try:
                views = batch[0][0].job.judge(picture, [region for *_, region in batch])
            except Exception as error:
                for followed, *_ in batch:
                    followed.error = str(error) or type(error).__name__
                continue
            for (followed, seen, region), view in zip(batch, views, strict=True):
                followed.views.append(self._measured(view, seen, region, frame))

    def _measured(self, view: Part, seen: Detection, region: Region, frame: Frame) -> Part:
        view = replace(view, box=seen.box(frame, self._line.direction))
        if not self._mm_per_pixel or region.at_edge:
            return view
        longer_mm = self._mm_per_pixel * max(frame.pixels.shape[:2])
        return replace(view, length_mm=round(region.length * longer_mm, 2), width_mm=round(region.width * longer_mm, 2))

    def _give(self, track: Track, shot: Shot, sight: Sight) -> Found:
        followed = self._followed.setdefault(track, _Followed(self._jobs.current))
        at_ns, job = track.crossed_ns or 0, followed.job
        part = merge_views(followed.views, job.model.manifest if job.model else None, self._min_views)
        if followed.error:
            decision = job.fail("error", followed.error)
        elif sight.learning:
            decision = job.fail("lost", "the belt was still being learnt")
        elif at_ns < self.reached_ns:
            decision = job.fail("lost", "it was made out only after the middle of the frame")
        elif followed.crowded > 0 and followed.views:
            decision = job.decide(replace(part, confidence=0.0, reason="several parts"))
        else:
            decision = job.decide(part)
        self._count += 1
        followed.views, followed.mark = [], (f"{self._count} {_word(decision)}".strip(), decision)
        rows = self._line.rows
        row = min(int(track.across * rows), rows - 1) + 1
        top, bottom = ((track.across + side * track.width / 2) * rows for side in (-1, 1))
        reached = range(max(0, int(top + _BESIDE)) + 1, min(rows, math.ceil(bottom - _BESIDE)) + 1)
        return Found(
            replace(decision, source=shot.source),
            at_ns,
            row=row,
            length_mm=track.length * self._frame_mm(shot.frame),
            beside=tuple(other for other in reached if other != row),
        )

    def _frame_mm(self, frame: Frame) -> float:
        """How much belt the frame shows, or 0 if nothing tells."""
        if self._mm_per_pixel:
            return float(self._mm_per_pixel * frame.pixels.shape[self._line.direction in ("left", "right")])
        if self._tracker.speed > 0:
            self._speeds.append(self._tracker.speed)
        # A part that creeps over the line as the belt starts says nothing of its usual speed.
        if not self._line.speed_mm_s or not self._speeds:
            return 0.0
        return self._line.speed_mm_s / statistics.median_high(self._speeds)


def _usable(seen: Detection, job: Job) -> bool:
    """A part that overhangs the frame's side can still be counted, but not judged."""
    inside = min(seen.across, 1 - seen.across) - seen.width / 2 > EDGE
    return min(seen.along, 1 - seen.along) - seen.length / 2 > EDGE and not seen.cut and (inside or not job.model)


def _word(decision: Decision) -> str:
    return decision.outcome if decision.outcome != "sorted" else (decision.seen and decision.seen.label) or ""
