"""The loop on a real pty, with cameras and judges that misbehave."""

import time
from contextlib import closing

import pytest

from edge.camera import Shot
from edge.camera.files import Playback
from edge.camera.pylon import PylonCamera
from edge.controller import Announced
from edge.errors import LineFaultError
from edge.frame import Frame
from edge.line import triggers
from edge.line.assembly import run_line
from edge.line.tally import Tally
from edge.outcome import Decision, Part
from edge.records import Recorder, read_records
from edge.sim.controller import SimulatedController
from edge.station import Station
from tests.support.pictures import egg

GOOD = Part("good", 1.0, None)
SHOT = Shot(Frame.of(egg()))


def sort(folder, camera, judge, parts=None, /, **settings):
    station = Station.model_validate({"camera": {"source": "none"}, "rule": {"outlet": 1}, **settings})
    with closing(Recorder(folder, None)) as recorder:
        run_line(station, camera, judge, recorder, Tally(), parts=parts)
    return outcomes(folder)


def outcomes(folder):
    return [(row["outcome"], row["outlet"]) for row in read_records(folder)]


def test_incomplete_frames_are_lost_unseen_and_the_loop_goes_on(tmp_path):
    judged = []
    camera = PylonCamera(Station.model_validate({"camera": {"source": "pylon:0815-0000"}}).camera[0])

    def judge(frame):
        judged.append(frame)
        if len(judged) == 1:
            camera.device.ForceFailedBufferCount.Value = 2
            camera.device.ForceFailedBuffer.Execute()
        return GOOD

    with closing(camera):
        assert sort(tmp_path, camera, judge, 5) == [
            ("sorted", 1),
            ("lost", 0),
            ("lost", 0),
            ("sorted", 1),
            ("sorted", 1),
        ]
    assert len(judged) == 3


def test_a_judge_that_raises_costs_one_part(tmp_path):
    answers = iter([1, 0, 1])
    result = sort(tmp_path, Playback(iter([SHOT] * 3), 3), lambda frame: 1 / next(answers) and GOOD)
    assert result == [("sorted", 1), ("error", 0), ("sorted", 1)]


def test_a_verdict_after_the_gate_is_late_and_fires_nothing(tmp_path):
    pulses, delays = [], iter([0, 0.7, 0])
    with closing(SimulatedController(3, fire=pulses.append)) as controller:
        result = sort(
            tmp_path,
            Playback(iter([SHOT] * 3), 3),
            lambda frame: time.sleep(next(delays)) or GOOD,
            controller={"port": controller.port},
            line={"speed_mm_s": 1000},
            gate={"outlet": 1, "distance_mm": 530, "delay_ms": 30},
        )
    assert result == [("sorted", 1), ("late", 0), ("sorted", 1)]
    assert [pulse.part for pulse in pulses] == [1, 3]


def test_when_the_camera_goes_the_part_on_its_way_is_recorded_as_lost(tmp_path):
    def shots():
        yield SHOT
        raise LineFaultError("unplugged")

    with pytest.raises(LineFaultError, match="unplugged"):
        sort(tmp_path, Playback(shots(), None), lambda frame: GOOD)
    assert outcomes(tmp_path) == [("sorted", 1), ("lost", 0)]


def test_a_wired_camera_that_never_fires_loses_every_part(tmp_path):
    settings = {"source": "pylon:0815-0000", "trigger": "Line1"}
    with closing(PylonCamera(Station.model_validate({"camera": settings}).camera[0])) as camera:
        assert sort(tmp_path, camera, lambda frame: GOOD, 2, camera=settings) == [("lost", 0)] * 2


def test_a_live_camera_is_not_triggered_for_a_part_that_has_gone_by():
    camera = Playback(iter([]), None)
    camera.live = True
    trigger = triggers.OnAnnouncement(camera, lambda _: Decision(1, "sorted"), lambda why: Decision(0, "lost"), 10**10)
    answers = []
    for parts in ([Announced(1, time.monotonic_ns() - 10**11)], [Announced(n, time.monotonic_ns()) for n in (2, 3)]):
        for part in parts:
            trigger.announce(part)
        answers += [(part, decision.outcome) for _ in parts for part, decision in trigger.answer(True)]
    assert answers == [(1, "lost"), (2, "lost"), (3, "sorted")]
