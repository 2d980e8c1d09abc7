"""Find the parts in a free belt's frames."""

import math

import cv2
import numpy as np

from edge.belt.cells import reduce, to_pixels
from edge.belt.crops import alone, region_of
from edge.belt.learner import Learner
from edge.belt.lesson import Lesson
from edge.belt.shapes import Shape, find_shapes
from edge.belt.sight import CutOut, Detection, Sight
from edge.frame import Array, Frame

_BLACK, _WHITE = 14, 250
_FLAT = 0.2  # of the contrast that the learnt picture has
_ADAPT, _ADAPT_EVERY = 0.1, 4  # frames
_SEVERAL = 1.65  # times the usual area
DARK = "the picture is dark; check the lamp, the lens cap and the exposure"
BLANK = "the picture is blank; check the lens and the exposure"


class BeltFinder:
    def __init__(self, learner: Learner, cells: int, direction: str) -> None:
        self._learner, self._cells, self._direction = learner, cells, direction
        self._covered: Array | None = None
        self._shapes: list[Shape] = []
        self._light = np.zeros(3, np.float32)
        self._frames = 0

    def find(self, frame: Frame, travel: float, clock_s: float) -> Sight:
        cells, learner = reduce(frame, self._cells, self._direction), self._learner
        if blind := blindness(cells, learner.lesson):
            return Sight(blind=blind)
        if not (lesson := learner.current(cells)):
            return Sight(learning=True)
        belt, wiped = lesson.belt, lesson.belt.pattern.wipe(cells)
        before = self._covered if self._covered is not None and self._covered.shape == cells.shape[:2] else None
        self._light = belt.light(wiped, before)
        self._shapes, self._covered = find_shapes(
            cells, belt.compare(cells, wiped, self._light), lesson.method, lesson.usual
        )
        self._frames += 1
        # A stopped part must not sink into the belt, however faint it is.
        if self._frames % _ADAPT_EVERY == 0:
            kept = self._covered.copy()
            for shape in self._shapes:
                cv2.rectangle(kept, shape.box, (255,), cv2.FILLED)
            belt.adapt(wiped, self._light, kept, _ADAPT if travel else _ADAPT / 10)
        detections = [_detection(shape, lesson) for shape in self._shapes]
        self._lesson = lesson
        learner.observe(cells, self._covered, self._shapes, travel, clock_s)
        return Sight(detections, learning=learner.learning or not learner.lesson)

    def cut_out(self, frame: Frame, index: int) -> CutOut:
        belt, shape = self._lesson.belt, self._shapes[index]
        x, y, width, height = shape.box
        middle, reach = (x + width / 2, y + height / 2), 0.6 * math.hypot(width, height) + 2
        near = [
            other.outline
            for other in self._shapes
            if other is not shape
            and all(
                abs(other.box[at] + other.box[at + 2] / 2 - middle[at]) < reach + other.box[at + 2] / 2 for at in (0, 1)
            )
        ]
        own, *others = (to_pixels(each, belt.colours.shape, frame, self._direction) for each in [shape.outline, *near])
        cell = max(frame.pixels.shape[:2]) / max(belt.colours.shape[:2])
        region = region_of(own, cell, frame)
        if not others:
            return CutOut(frame, region)
        return CutOut(*alone(frame, region, own, others, cell, belt.levels(self._light, *middle)), region)


def blindness(cells: Array, lesson: Lesson | None) -> str | None:
    """Judged against the learnt belt, since an empty one may be dark, or plain. Without one, only the extremes tell."""
    darkest, brightest, *_ = cv2.minMaxLoc(cv2.blur(cells[::2, ::2], (3, 3)).reshape(-1, 1))
    if not lesson or lesson.belt.colours.shape != cells.shape:
        return DARK if brightest < _BLACK else BLANK if darkest > _WHITE else None
    learnt, seen = lesson.belt.picture(8), lesson.belt.pattern.wipe(cells)[::8, ::8]
    if brightest < max(_BLACK, 0.25 * (level := float(learnt.mean()))) and level > _BLACK:
        return DARK
    spreads = [float(cv2.meanStdDev(each)[1].max()) for each in (learnt, seen)]
    if darkest > _WHITE > level + 20 or (spreads[0] > 8 and spreads[1] < _FLAT * spreads[0]):
        return BLANK
    return None


def _detection(shape: Shape, lesson: Lesson) -> Detection:
    (x, y, width, height), (lanes, cells, _) = shape.box, lesson.belt.colours.shape
    first, last = lesson.span or (0, cells)
    return Detection(
        (x + width / 2) / cells,
        (y + height / 2) / lanes,
        width / cells,
        height / lanes,
        several=lesson.usual.alike and shape.area > _SEVERAL * lesson.usual.area,
        cut=x <= first + 1 or x + width >= last - 1,
    )
