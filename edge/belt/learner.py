"""Keeps the lesson up to date: at start-up, when the belt no longer looks as it did, and when the parts change."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from edge.belt.empty import learn_empty
from edge.belt.lesson import SAMPLES, Lesson, Samples, learn
from edge.belt.shapes import Cut, Method, Shape
from edge.errors import SortlineError
from edge.frame import Array

log = logging.getLogger("sortline")

Start = Callable[[Callable[[], Lesson]], Future[Lesson]]
_STEP, _STEP_S = 0.06, 0.5  # between two samples: the belt's travel or, where none is seen, the time
_ENOUGH = 1.5  # lengths of the frame that must have gone by
_STUCK = 0.02  # of the frame: if more of it has not looked like belt in any sample, the lesson no longer fits
_STRANGE = 0.5  # of the last shapes: if more are not of the usual size, the parts have changed
_REST_S = 60


def at_once(work: Callable[[], Lesson]) -> Future[Lesson]:
    done: Future[Lesson] = Future()
    done.set_result(work())
    return done


class Learner:
    """`start` does the slow work, on a live line in another thread."""

    def __init__(self, direction: str, cut: Cut | None, path: Path | None, start: Start = at_once) -> None:
        self._direction, self._cut, self._path, self._start = direction, cut, path, start
        self.lesson: Lesson | None = None
        self.learning = False  # the lesson is a guess, which may hide parts
        self._guessed = self._checked = False
        self._pending: Future[Lesson] | None = None
        self._rested_s = -np.inf
        self._begin()

    def recall(self) -> bool:
        stored = Lesson.read(self._path) if self._path else None
        if stored and stored.direction == self._direction and self._cut in (None, stored.method.cut):
            self.lesson = stored
        return self.lesson is not None

    def study(self, empty: Sequence[Array], stream: Sequence[Array]) -> None:
        """Before the line starts: from pictures of the empty belt, from a file's frames, or from both."""
        self.lesson = self._learn(stream or empty, Lesson(self._direction, learn_empty(empty, True)) if empty else None)
        self._checked, self._rested_s = bool(stream), np.inf if stream and self.lesson.usual.area else -np.inf

    def current(self, cells: Array) -> Lesson | None:
        """The lesson for this frame, or None while the first is being made."""
        if self._pending and self._pending.done():
            pending, self._pending = self._pending, None
            guess, self.lesson = self.lesson is None, pending.result()
            self._guessed, self.learning, self._checked = guess, guess, not guess
            self._begin()
        if self.lesson and self.lesson.belt.colours.shape != cells.shape:
            self._forget("the frames are of another size")
        if not self.lesson and not self._pending:
            method = Method(cut="none" if self._cut == "none" else "necks")
            self._pending = self._start(lambda: Lesson(self._direction, learn_empty([cells]), method))
            return self.current(cells) if self._pending.done() else None
        return self.lesson

    def observe(self, cells: Array, covered: Array, shapes: Sequence[Shape], travel: float, clock_s: float) -> None:
        if not self._checked:
            self._checked = True
            if self._guessed:  # an empty belt needs no more learning
                self.learning = bool(shapes)
            elif cv2.mean(covered)[0] > 0.6 * 255:
                return self._forget("the belt does not look as it was stored")
        self._travel += abs(travel) if shapes else 0
        if self._pending or (self._travel < self._due and clock_s < self._due_s):
            return None
        self._due, self._due_s, changes = self._travel + _STEP, clock_s + _STEP_S, self._samples.changes
        self._samples.offer(cells)
        if self._samples.changes > changes:
            self._stuck = covered if self._stuck is None else self._stuck & covered
            self._areas += [shape.area for shape in shapes[:20]]
            if self._samples.changes >= SAMPLES or (self.learning and self._travel > _ENOUGH):
                self._review(clock_s)
        return None

    def _review(self, clock_s: float) -> None:
        lesson, samples = self.lesson, self._samples.kept
        assert lesson is not None and self._stuck is not None
        usual = lesson.usual.area
        strange = bool(self._areas) and (not usual or np.mean(np.abs(np.log(np.divide(self._areas, usual))) > 0.5) > _STRANGE)
        stuck = cv2.mean(self._stuck)[0] / 255
        if self._guessed or stuck > 10 * _STUCK or (clock_s > self._rested_s and (strange or stuck > _STUCK)):
            known = None if self._guessed or stuck > _STUCK else lesson
            self.learning |= stuck > 10 * _STUCK
            self._pending = self._start(lambda: self._learn(samples, known))
            self._rested_s = clock_s + _REST_S
        self._begin()

    def _learn(self, samples: Sequence[Array], known: Lesson | None) -> Lesson:
        belt = known and replace(known.belt, colours=known.belt.colours.copy())
        lesson = learn(samples, self._direction, self._cut, belt)
        log.debug("Learnt the belt: %s, %s, %s.", lesson.belt.pattern, lesson.method, lesson.usual)
        try:
            if self._path:
                lesson.write(self._path)
        except (OSError, SortlineError) as error:
            log.warning("The learnt belt could not be stored (%s); it will be learnt again at the next start.", error)
        return lesson

    def _forget(self, cause: str) -> None:
        self.lesson, self._pending = None, None
        log.debug("Learning the belt again: %s.", cause)

    def _begin(self) -> None:
        self._samples = Samples()
        self._stuck: Array | None = None
        self._areas: list[float] = []
        self._travel, self._due, self._due_s = 0.0, 0.0, 0.0
