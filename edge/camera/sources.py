"""Open the camera that a station file names."""

from importlib.util import find_spec
from pathlib import Path

from edge.camera import Camera
from edge.camera.files import Folder, Video
from edge.camera.v4l2 import V4l2Camera
from edge.errors import SortlineError
from edge.station import CameraSettings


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
