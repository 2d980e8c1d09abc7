"""What cameras that are used as one have in common."""

from collections.abc import Sequence

from edge.camera import Camera
from edge.errors import SortlineError


class SeveralCameras:
    def __init__(self, cameras: Sequence[Camera]) -> None:
        self._cameras = cameras
        self.live, self.length = cameras[0].live, cameras[0].length
        if len({camera.length for camera in cameras}) > 1:
            counts = ", ".join(str(camera.length) for camera in cameras)
            raise SortlineError(f"the videos have {counts} frames, so they cannot be matched; record them together")

    def start(self, free: bool = False) -> None:
        for camera in self._cameras:
            camera.start(free)

    def trigger(self) -> None:
        for camera in self._cameras:
            camera.trigger()

    def close(self) -> None:
        for camera in self._cameras:
            camera.close()
