"""Two cameras as one, whose shots have a left and a right frame."""

import time
from dataclasses import replace

from edge.camera import Camera, Missed, Shot
from edge.camera.pairing import FramePairing
from edge.camera.several import SeveralCameras


class CameraPair(SeveralCameras):
    def __init__(self, left: Camera, right: Camera, wire_delay_ns: int | None) -> None:
        """`wire_delay_ns` is how long a frame may take when a wire triggers the cameras, and None otherwise."""
        super().__init__((left, right))
        self._pairing = FramePairing(wire_delay_ns) if wire_delay_ns else None

    def grab(self, timeout_s: float) -> Shot | Missed | None:
        if self._pairing:
            # A frame that waits for its partner stays valid, since its camera is not asked again until it is taken.
            for side, camera in enumerate(self._cameras):
                if self._pairing.wants(side) and (shot := camera.grab(timeout_s / 2)):
                    self._pairing.offer(side, shot, time.monotonic_ns())
            return self._pairing.take(time.monotonic_ns())
        # Each camera answers the host's own trigger with that trigger's frame, or with none.
        left, right = (camera.grab(timeout_s) for camera in self._cameras)
        if isinstance(left, Shot) and isinstance(right, Shot):
            return replace(left, right=right.frame)
        missed = [shot for shot in (left, right) if isinstance(shot, Missed)]
        return missed[0] if missed else (left or right) and Missed("only one camera sent a frame")
