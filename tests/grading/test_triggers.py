"""Parts with several views. The examples run a sensor's trigger."""

from dataclasses import replace
from itertools import islice

import pytest

from edge.camera import Shot
from edge.controller import Triggered
from edge.frame import Frame
from edge.line.carrier import CarrierFollower
from edge.line.numbering import Numbering
from edge.rig import Rig
from edge.sim.carriers import LINES
from edge.station import Station
from sortline.jobs import open_jobs
from sortline.rendered import calibrate


def measuring(folder, size, trigger):
    """A pixel is a millimetre."""
    Rig(size=size, mm_per_pixel=1).write(folder / "rig.json")
    settings = {"rig": "rig.json", "camera": {"source": "unused"}, "rule": {"length_mm": "> 1", "outlet": 1}}
    station = Station.model_validate(settings | {"line": {"trigger": trigger}}, context=folder)
    return station, open_jobs(station, "cpu")


def test_eggs_on_rollers_are_measured(tmp_path):
    line = replace(LINES["rollers"], rows=2, pitch_px=160)
    pulses = list(islice(line.only("good").pulses(0), 8))
    _, jobs = measuring(tmp_path, pulses[0].image.shape[1::-1], "sensor")
    follower, sizes = CarrierFollower(jobs, Numbering(None, False), [calibrate(line)], [0], 2), []
    for n, pulse in enumerate(pulses, 1):
        for batch in follower.place(Triggered(n, n, n), follower.look(Shot(Frame.of(pulse.image)))[0]):
            for found in batch.found:
                (body,), seen = pulse.loads[-1][found.row - 1].bodies, found.decision.seen
                sizes.append((seen.width_mm / body.radii[0] / 320, seen.length_mm / body.radii[1] / 320))
    assert len(sizes) >= 10
    assert sum(sizes, ()) == pytest.approx([1] * 2 * len(sizes), abs=0.015)
