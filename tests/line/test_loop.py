"""The loop on a real pty, with cameras, judges and controllers that misbehave."""

import itertools
import re
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pytest

from edge.camera import Shot
from edge.camera.files import Playback
from edge.camera.pylon import PylonCamera
from edge.controller import Triggered, wire
from edge.errors import LineFaultError, SortlineError
from edge.frame import Frame
from edge.line.assembly import open_line
from edge.line.found import Batch
from edge.line.job import Job, Jobs
from edge.line.rules import Rules
from edge.line.shutters import OnAnnouncement, Pace
from edge.outcome import Part
from edge.sim.board import Board
from edge.sim.controller import SimulatedController
from edge.station import Station
from tests.support.pictures import egg

GOOD = Part("good", 1.0, None)
SHOT = Shot(Frame.of(egg()))
GATED = {"line": {"speed_mm_s": 1000}, "gate": {"outlet": 1, "distance_mm": 530, "delay_ms": 30}}


@contextmanager
def line_of(folder, open_camera, judge=lambda frame: GOOD, parts=None, /, **settings):
    @dataclass(frozen=True)
    class Judged(Job):
        def classify(self, frame, right=None):
            return judge(frame)

    defaults = {"camera": {"source": "none"}, "rule": {"outlet": 1}, "records": folder}
    station = Station.model_validate(defaults | settings)
    with open_line(station, Jobs(Judged(None, Rules(station.rule, 0))), open_camera, parts=parts) as line:
        line.entries = []
        line.hooks.record.append(line.entries.append)
        yield line


def outcomes(line):
    entries = sorted(line.entries, key=lambda entry: entry.part)
    return [(entry.decision.outcome, entry.decision.outlet) for entry in entries]


def sort(folder, camera, judge, parts=None, /, **settings):
    with line_of(folder, lambda: camera, judge, parts, **settings) as line:
        line.run(parts)
    return outcomes(line)


def step(line, until=lambda: False, seconds=30):
    give_up_at = time.monotonic() + seconds
    while not until() and time.monotonic() < give_up_at:
        line.step()
    return until()


def endless():
    return Playback(itertools.repeat(SHOT), None)


def emulator(**settings):
    return PylonCamera(Station.model_validate({"camera": {"source": "pylon:0815-0000", **settings}}).camera[0])


def test_incomplete_frames_are_lost_unseen_and_the_loop_goes_on(tmp_path):
    judged, camera = [], emulator()

    def judge(frame):
        judged.append(frame)
        if len(judged) == 1:
            camera.device.ForceFailedBufferCount.Value = 2
            camera.device.ForceFailedBuffer.Execute()
        return GOOD

    assert [outcome for outcome, _ in sort(tmp_path, camera, judge, 5)] == [
        "sorted",
        "lost",
        "lost",
        "sorted",
        "sorted",
    ]
    assert len(judged) == 3


def test_a_judge_that_raises_costs_one_part(tmp_path):
    answers = iter([1, 0, 1])
    result = sort(tmp_path, Playback(iter([SHOT] * 3), 3), lambda frame: 1 / next(answers) and GOOD)
    assert result == [("sorted", 1), ("error", 0), ("sorted", 1)]


def test_a_verdict_after_the_gate_is_late_and_fires_nothing(tmp_path):
    pulses, delays = [], iter([0, 0.6, 0])
    with closing(SimulatedController(3, 1, pulses.append)) as controller:
        camera, settings = Playback(iter([SHOT] * 3), 3), GATED | {"controller": {"port": controller.port}}
        result = sort(tmp_path, camera, lambda frame: time.sleep(next(delays)) or GOOD, **settings)
    assert result == [("sorted", 1), ("late", 0), ("sorted", 1)]
    assert [pulse.part for pulse in pulses] == [1, 3]


def test_a_camera_that_vanishes_stops_the_belt_and_is_reopened_but_the_belt_waits_for_a_reset(tmp_path):
    cameras = []

    def open_camera():
        cameras.append(None)
        if len(cameras) in (2, 3):
            raise SortlineError("there is no such camera")
        cameras[-1] = emulator(exposure_us=1234)
        return cameras[-1]

    with closing(SimulatedController(0)) as controller:
        board = controller.board
        with line_of(tmp_path, open_camera, controller={"port": controller.port}, **GATED) as line:
            assert step(line, lambda: board.permit)
            assert not step(line, lambda: line.alarms.active, 0.7)  # no part for longer than a grab waits
            cameras[0].device.FirePnPCallback.Execute()
            controller.feed(1)
            assert step(line, lambda: not board.permit)
            assert "unplugged" in line.alarms.active["camera"].text
            with pytest.raises(SortlineError, match="cannot be reset yet"):
                line.reset()
            assert step(line, lambda: "camera" not in line.alarms.active)
            assert (len(cameras), cameras[-1].device.ExposureTime.Value) == (4, 1234)
            assert not step(line, lambda: board.permit, 1.3)
            line.reset()
            controller.feed(1)
            assert step(line, lambda: len(line.entries) == 2)
    assert outcomes(line) == [("lost", 0), ("sorted", 1)]
    assert not line.alarms.active


def test_where_no_belt_stops_the_line_goes_on_by_itself(tmp_path):
    def shots():
        yield SHOT
        raise LineFaultError("unplugged")

    cameras = iter([Playback(shots(), None), endless()])
    with line_of(tmp_path, cameras.__next__) as line:
        assert step(line, lambda: line.tally.outcomes["sorted"] > 1 and not line.alarms.active)
    assert outcomes(line)[:2] == [("sorted", 1), ("lost", 0)]


def test_a_controller_that_restarts_loses_the_parts_on_their_way_and_is_not_ready_before_a_handshake(tmp_path):
    with closing(SimulatedController(0)) as controller:
        settings = GATED | {"controller": {"port": controller.port}, "gate": {"outlet": 1, "distance_mm": 60_000}}
        with line_of(tmp_path, endless, **settings) as line:
            controller.feed(2)
            assert step(line, lambda: controller.board.busy and controller.board.triggers == 2)
            step(line, seconds=0.1)
            controller.board = Board()
            assert step(line, lambda: "controller" in line.alarms.active)
            assert "restarted" in line.alarms.active["stopped"].text
            assert step(line, lambda: "controller" not in line.alarms.active)
            assert (line.state, controller.board.permit) == ("stopped", False)
            controller.board.inputs |= wire.RESET
            assert step(line, lambda: controller.board.permit)
    assert outcomes(line) == [("lost", 0)] * 2
    assert [entry.fired for entry in line.entries] == [None, None]


@pytest.mark.parametrize("end", ["clean", "fault", "crash", "pause"])
def test_only_after_a_clean_end_does_the_next_run_start_the_belt(tmp_path, end):
    with closing(SimulatedController(0)) as controller:
        settings = GATED | {"controller": {"port": controller.port}}
        try:
            with line_of(tmp_path, endless, **settings) as line:
                assert step(line, lambda: controller.board.permit)
                if end == "crash":
                    raise MemoryError
                if end == "pause":
                    line.pause()
                controller.board.inputs |= wire.INTERLOCK * (end == "fault")
                step(line, seconds=0.2)
                line.run(0)
        except MemoryError:
            pass
        controller.board.inputs = wire.RUNNING
        with line_of(tmp_path, endless, **settings) as line:
            step(line, seconds=0.3)
            assert (line.state == "running") == controller.board.permit == (end == "clean")


@pytest.mark.parametrize(
    ("seen", "inputs", "limits", "complaint"),
    [
        (Part(None, 0, None, "no part found"), 0, {"max_failsafe_run": 5}, "5 parts in a row.*no part found"),
        (None, wire.EYE, {"max_blocked_mm": 200}, "stayed blocked"),
        (None, 0, {"max_empty_mm": 200}, "nothing was detected"),
    ],
)
def test_a_blind_station_raises_an_alarm_and_drops_the_permit(tmp_path, seen, inputs, limits, complaint):
    with closing(SimulatedController(None if seen else 0, 10)) as controller:
        controller.board.inputs |= inputs
        settings = GATED | {"controller": {"port": controller.port}, "line": {"speed_mm_s": 1000, **limits}}
        with line_of(tmp_path, endless, lambda frame: seen, **settings) as line:
            assert step(line, lambda: line.permit.latched and not controller.board.permit)
    assert re.search(complaint, line.alarms.active["blind"].text)


def test_a_stopped_belt_is_no_fault(tmp_path):
    with closing(SimulatedController(0)) as controller:
        controller.board.inputs = wire.EYE
        limits = {"speed_mm_s": 1000, "max_blocked_mm": 50, "max_empty_mm": 50}
        with line_of(tmp_path, endless, **GATED | {"controller": {"port": controller.port}, "line": limits}) as line:
            assert not step(line, lambda: line.alarms.active, 0.4)
            assert line.state == "running"


def test_a_wired_camera_that_never_fires_loses_every_part(tmp_path):
    settings = {"source": "pylon:0815-0000", "trigger": "Line1"}
    assert sort(tmp_path, emulator(trigger="Line1"), lambda frame: GOOD, 2, camera=settings) == [("lost", 0)] * 2


def test_a_station_that_has_fallen_behind_catches_up():
    shutter = OnAnnouncement(endless(), lambda shot: shot is SHOT or shot.outcome, 50, lambda: 1000, 300)
    shutter.waiting.extend(Triggered(0, at_ns, 0) for at_ns in (100, 600, 800, 900))
    assert [seen for _ in range(4) for _, seen in shutter.answer(1000, True)] == ["late", "late", True, True]


def test_a_live_camera_is_not_triggered_for_a_part_that_has_gone_by():
    camera = endless()
    camera.live = True
    shutter, answers = OnAnnouncement(camera, lambda shot: shot is SHOT, 50, lambda: 1000), []
    for times in ([900], [980, 990]):
        shutter.waiting.extend(Triggered(0, at_ns, 0) for at_ns in times)
        answers += [seen for _ in times for _, seen in shutter.answer(1000, True)]
    assert answers == [False, False, True]


@pytest.mark.parametrize("more", [{}, {"counts_per_mm": 0.1}, {"failsafe_outlet": 1}])
def test_unpaced_files_are_never_late_whatever_the_gates(tmp_path, more):
    settings = {
        "line": {"speed_mm_s": 1000, **more},
        "gate": {"outlet": 1, "distance_mm": 120},
        "controller": {"can_stop_belt": True},
    }
    result = sort(tmp_path, Playback(iter([SHOT] * 3), 3), lambda frame: time.sleep(0.15) or GOOD, **settings)
    assert result == [("sorted", 1)] * 3


def test_a_reset_undoes_neither_a_later_pause_nor_a_later_fault(tmp_path):
    with (
        closing(SimulatedController(0)) as sim,
        line_of(tmp_path, endless, controller={"port": sim.port}, **GATED) as line,
    ):
        line.reset()
        line.pause()
        line.step()
        assert line.state == "paused"
        line.reset()
        line.permit.fault("the interlock", time.monotonic_ns())
        line.step()
        assert line.permit.latched == "the interlock"


def test_where_no_belt_stops_a_fault_stands_while_the_controller_is_away(tmp_path):
    controller = SimulatedController(0)
    with line_of(tmp_path, endless, controller={"port": controller.port, "protocol": "text"}) as line:
        controller.close()
        assert step(line, lambda: "stopped" in line.alarms.active)
        assert not step(line, lambda: "stopped" not in line.alarms.active, 2.2)


def test_a_hook_that_raises_halts_the_controller_at_once_and_doubles_no_record(tmp_path):
    def fail_once(entry):
        line.hooks.record.remove(fail_once)
        raise OSError

    with closing(SimulatedController(2, 10)) as controller:
        settings = GATED | {"controller": {"port": controller.port}, "gate": {"outlet": 1, "distance_mm": 60_000}}
        with pytest.raises(OSError), line_of(tmp_path, endless, **settings) as line:
            assert step(line, lambda: controller.board.busy and controller.board.triggers == 2)
            step(line, seconds=0.2)
            line.hooks.record.append(fail_once)
            line.hooks.turn.append(lambda: line._unlink("a broken link"))
            line.run()
        time.sleep(0.5)  # half the silence that would halt it anyway
        assert not controller.board.permit
    assert [entry.part for entry in line.entries] == [1, 2]


def test_a_paced_file_does_not_rush_after_a_stop():
    times = iter([0, 5 * 10**9, 5 * 10**9 + 1])
    pace = Pace(10, times.__next__)
    assert [pace.take() for _ in range(3)] == [0, 5 * 10**9, None]


@pytest.mark.parametrize("fps", [None, 1])
def test_unseen_belt_stops_a_line_that_rejects_unless_its_files_are_unpaced(tmp_path, fps):
    settings = {
        "camera": {"source": "none", "fps": fps},
        "line": {"speed_mm_s": 1000, "failsafe_outlet": 1},
        "controller": {"can_stop_belt": True},
    }
    with line_of(tmp_path, endless, **GATED | settings) as line:
        line._admit([Batch([], unseen=True)])
        assert ("stopped" in line.alarms.active) == bool(fps)
