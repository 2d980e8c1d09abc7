"""How long this device takes over a part, stage by stage, and how many parts a second that allows."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edge.backend import BackendName
from edge.backend.choice import open_backend
from edge.camera import Shot
from edge.camera.matching import sides
from edge.camera.sources import open_cameras
from edge.errors import SortlineError
from edge.frame import Frame
from edge.images import require_images
from edge.line.job import Job
from edge.line.rules import Rules
from edge.model.inspector import Inspector
from edge.sim.belt import Belt
from edge.sim.parts import KINDS
from edge.sim.stereo import Cameras
from edge.station import Station
from edge.vision.pairs import PairFinder, PairPreparer
from edge.vision.prepare import Preparer, Preprocessing, Windows
from sortline.loading import load
from sortline.setup.capturing import by_software, take
from sortline.setup.timing import measure

Times = dict[str, float]
_SHOTS = 8
_VIEWS = 3
_SIZE = 1440, 1080


@dataclass(frozen=True)
class Timings:
    stages_ms: dict[str, float]  # medians
    whole: Times  # from a frame in memory to its decisions
    parts: float  # in a frame, on average


def run_bench(
    station: Station | None, path: Path | None, backend: BackendName, pictures: Path | None, seconds: float
) -> dict[str, Any]:
    """`path` is the model's. The result is what `--json` prints."""
    model = load(path, backend, station.rig if station else None) if path else None
    settings, bits = (model.manifest.preprocessing, model.manifest.bits) if model else (Preprocessing(), None)
    shots: list[Shot] = []
    camera, origin = None, str(pictures or "the station's camera")
    if station:
        station.check_model(model.manifest if model else None)
        shots, camera = camera_shots(station, bits, seconds / 6)
    if pictures:
        shots, _ = camera_shots(folder_as_station(pictures, settings.stereo), bits, 0)
    if not (shots := with_parts(settings, shots)) and not pictures:
        shots, origin = with_parts(settings, rendered_shots(settings)), "rendered parts"
    if not shots:
        raise SortlineError(f"no part was found in {origin}; give --pictures that show parts")
    several = bool(station and station.line.trigger != "sensor")
    job = Job(model, Rules(station.rule, station.line.failsafe_outlet) if station else Rules([], 0))
    timings = time_stages(job, backend, shots, several, seconds)

    camera_ms, work_ms = camera["p99"] if camera else 0, timings.whole["p99"]
    # The host waits for a frame that it triggers itself. Otherwise the next one comes while it works.
    overlapped = station and (station.camera[0].wired or station.line.trigger == "vision")
    frames_per_s = 1000 / (max(camera_ms, work_ms) if overlapped else camera_ms + work_ms)
    views = (station.line.min_views or _VIEWS) if station and several else 1
    allowed_ms = station.inspection_ms if station and station.line.speed_mm_s else None
    stages = ({"camera": camera["p50"]} if camera else {}) | timings.stages_ms
    return {
        "backend": model.backend if model else "cpu",
        "pictures": origin,
        "size": shots[0].frame.box[2:],
        "parts_per_frame": round(timings.parts, 1),
        "views": views,
        "stages_ms": {name: round(ms, 3) for name, ms in stages.items()},
        "latency_ms": {"p50": round(sum(stages.values()), 3), "p99": round(camera_ms + work_ms, 3)},
        "frames_per_s": round(frames_per_s, 1),
        "parts_per_s": round(frames_per_s * timings.parts / views, 1),
        "deadline_ms": None if allowed_ms is None else round(allowed_ms, 1),
        "in_time": None if allowed_ms is None else camera_ms + work_ms <= allowed_ms,
    }


def camera_shots(station: Station, bits: int | None, seconds: float) -> tuple[list[Shot], Times | None]:
    """A few of the station's own pictures; and, of a live camera, the time from a trigger to its frame."""
    with closing(open_cameras(by_software(station).camera, bits)) as camera:
        camera.start()
        shots = []
        for _ in range(min(_SHOTS, camera.length or _SHOTS)):
            left, *right = (Frame(frame.pixels.copy(), frame.layout) for frame in take(camera).frames)
            shots.append(Shot(left, right=right[0] if right else None))
        return shots, measure(take, [camera], seconds) if camera.live else None


def rendered_shots(settings: Preprocessing) -> list[Shot]:
    """One rendered part a picture."""
    if settings.stereo:
        cameras, random = Cameras(*(settings.rig.size if settings.rig else _SIZE)), np.random.default_rng(0)
        pairs = [cameras.render(kind, random) for kind in list(KINDS)[:2]]
        return [Shot(Frame.of(pair.left), right=Frame.of(pair.right)) for pair in pairs]
    belt = Belt(1)
    return [Shot(Frame.of(cv2.resize(take(belt).frame.pixels, _SIZE))) for _ in range(_SHOTS)]


def folder_as_station(folder: Path, pairs: bool) -> Station:
    require_images(folder)
    if not pairs:
        return Station.model_validate({"camera": {"source": str(folder)}})
    if not (halves := sides(folder)):
        raise SortlineError(
            f"the model was trained on pairs, but {folder} has no left and right folders; give one class"
        )
    cameras = [{"source": str(half), "role": role} for half, role in zip(halves, ("left", "right"), strict=True)]
    return Station.model_validate({"camera": cameras})


def with_parts(settings: Preprocessing, shots: Sequence[Shot]) -> list[Shot]:
    """An empty picture would look quick."""
    if settings.stereo:
        finder = PairFinder(settings)
        return [shot for shot in shots if finder.find(*shot.frames)[0]]
    return [shot for shot in shots if settings.regions(shot.frame)]


def time_stages(job: Job, backend: BackendName, shots: Sequence[Shot], several: bool, seconds: float) -> Timings:
    """With `several`, every part of a frame is judged, and otherwise the one that a sensor's picture should hold.

    Crop, denoising and network run as one piece of work, so later stages are timed as what they add to earlier ones.
    """
    model = job.model
    settings = model.manifest.preprocessing if model else Preprocessing()

    def inspect(shot: Shot) -> object:
        parts = job.judge(shot.frame, settings.regions(shot.frame)) if several else [job.classify(*shot.frames)]
        return [job.decide(part) for part in parts]

    def median(call: Callable[[Any], object], inputs: Sequence[Any]) -> float:
        return measure(call, inputs, seconds / 6)["p50"]

    whole = measure(inspect, shots, seconds / 2)
    if model and settings.stereo:
        stages, parts = _pair_stages(model, backend, shots, median), 1.0
    else:
        cuts = [[(each.frame, region.crop) for region in settings.regions(each.frame)] for each in shots]
        cuts = [each if several else each[:1] for each in cuts]
        stages, parts = (
            {"locate": median(settings.regions, [each.frame for each in shots])},
            sum(map(len, cuts)) / len(cuts),
        )
        if model:
            extracting = median(model.extract, cuts)
            stages["crop and denoise"] = min(extracting, _preparing(settings, backend, cuts[0], median))
            stages["network"] = extracting - stages["crop and denoise"]
    stages["head and rules" if model else "rules"] = max(0, whole["p50"] - sum(stages.values()))
    return Timings(stages, whole, parts)


Median = Callable[[Callable[[Any], object], Sequence[Any]], float]


def _preparing(settings: Preprocessing, name: BackendName, cuts: Sequence[Any], median: Median) -> float:
    backend, windows = open_backend(name), Windows(cuts, len(cuts))
    preparer = Preparer(backend, settings, len(cuts), windows.capacity)
    preparer.load(windows)
    return median(backend.record(preparer), [None]) / min(backend.workers, len(cuts))


def _pair_stages(model: Inspector, name: BackendName, shots: Sequence[Shot], median: Median) -> dict[str, float]:
    settings, backend = model.manifest.preprocessing, open_backend(name)
    finder = PairFinder(settings)
    cut = finder.find(*shots[0].frames)[0][0][1]
    windows = Windows(cut.cuts, 2)
    preparer = PairPreparer(backend, settings, windows.capacity)
    preparer.load(windows, cut)
    extracting = median(lambda _: model.extract.of_pair(cut, lambda _: None), [None])
    preparing = min(extracting, median(backend.record(preparer), [None]))
    return {
        "locate": median(lambda shot: finder.find(*shot.frames), shots),
        "crop, denoise and fuse": preparing,
        "network": extracting - preparing,
    }
