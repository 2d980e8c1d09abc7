"""Pictures of bad parts, which no job may pass."""

from collections.abc import Collection, Iterator
from pathlib import Path

from edge.camera.matching import match_files, sides
from edge.errors import SortlineError
from edge.images import read_frame, require_images
from edge.line.job import Job
from edge.line.rules import Rules
from edge.outcome import Part
from edge.station.rules import plainly_good
from edge.vision.prepare import Preprocessing

MAX_PICTURES = 500


def usual_good_outlets(rules: Rules) -> frozenset[int]:
    """Those of the classes that are plainly good. Where there is none, any but the fail-safe one may be."""
    outlets = {outlet for used in plainly_good(rules.rules).values() for outlet in used}
    # With another fail-safe outlet, good parts are the ones that nothing fires for.
    return frozenset((outlets or {rule.outlet for rule in rules.rules}) | {0}) - {rules.failsafe_outlet}


class KnownBad:
    """The files are listed once, so removing one while the line runs does not lift the check."""

    def __init__(self, folder: Path | None, stereo: bool, bits: int | None) -> None:
        self._bits = bits
        self.pictures: list[tuple[Path, ...]] = [(path,) for path in require_images(folder)] if folder else []
        if folder and stereo:
            pairs = list(match_files(*halves)) if (halves := sides(folder)) else []
            self.pictures = [(left, right) for left, right in pairs if left and right]
            if not pairs or len(self.pictures) < len(pairs):
                raise SortlineError(f"{folder} should hold left and right folders, with each part's picture in both")
        if len(self.pictures) > MAX_PICTURES:
            raise SortlineError(f"{folder} has {len(self.pictures)} known-bad pictures; keep at most {MAX_PICTURES}")

    def passed_by(self, job: Job, good_outlets: Collection[int]) -> str | None:
        """What the job does with the first picture that it passes."""
        for paths in self.pictures:
            for decision in map(job.decide, self._parts(job, paths)):
                if decision.outcome == "sorted" and decision.outlet in good_outlets:
                    label = f" as {decision.seen.label!r}" if decision.seen and decision.seen.label else ""
                    return f"passes the known-bad picture {paths[0]}{label}, to outlet {decision.outlet}"
        return None

    def _parts(self, job: Job, paths: tuple[Path, ...]) -> Iterator[Part]:
        """One at a time, so that the line never waits for more than one part's inspection."""
        frame, *right = (read_frame(path, self._bits) for path in paths)
        settings = job.model.manifest.preprocessing if job.model else Preprocessing()
        try:
            if right:
                yield job.classify(frame, *right)
            for region in () if right else settings.regions(frame):
                yield from job.judge(frame, [region])
        except SortlineError as error:
            raise SortlineError(f"the known-bad picture {paths[0]} cannot be judged: {error}") from error
