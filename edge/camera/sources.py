"""Open the camera that a station file names."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path

from edge.camera import Camera
from edge.camera.files import Folder, Video
from edge.camera.matching import match_files
from edge.camera.pair import CameraPair
from edge.camera.v4l2 import V4l2Camera
from edge.errors import SortlineError
from edge.station.camera import CameraSettings


def open_cameras(settings: Sequence[CameraSettings], model_bits: int | None = None) -> Camera:
    """A station's one camera, or its left and right ones as a pair."""
    if len(settings) == 1:
        return open_camera(settings[0], model_bits)
    left, right = settings
    if left.kind == "folder":
        sides = zip(settings, zip(*match_files(Path(left.source), Path(right.source)), strict=True), strict=True)
        first, second = (Folder(Path(side.source), side.bits or model_bits, paths) for side, paths in sides)
        return CameraPair(first, second, None)
    with ExitStack() as opened:
        cameras = [opened.enter_context(closing(open_camera(side))) for side in settings]
        pair = CameraPair(cameras[0], cameras[1], int(left.max_delay_ms * 1e6) if left.wired else None)
        opened.pop_all()
    return pair


def open_camera(settings: CameraSettings, model_bits: int | None = None) -> Camera:
    match settings.kind:
        case "folder":
            return Folder(Path(settings.source), settings.bits or model_bits)
        case "video":
            return Video(Path(settings.source))
        case "v4l2":
            return V4l2Camera.open(settings.source)
    if not find_spec("pypylon"):
        raise SortlineError("a Basler camera needs pypylon; install sortline with the extra [basler]")
    from edge.camera.pylon import PylonCamera

    return PylonCamera(settings)
