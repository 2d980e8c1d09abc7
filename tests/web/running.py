"""A station on the rendered belt, with its dashboard, in a process of its own."""

import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

PIN = "4711"


def until(find, timeout_s=120):
    give_up = time.monotonic() + timeout_s
    while not (found := find()):
        assert time.monotonic() < give_up
        time.sleep(0.1)
    return found


@contextmanager
def running(path):
    """A record's `source` is the truth about its part."""
    command = [sys.executable, "-m", "tests.web.running", path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as process:
        try:
            said = ""
            while "Ready" not in said:
                said += process.stderr.readline()
                assert process.poll() is None, said + process.stderr.read()
            url = said.partition("Dashboard: ")[2].partition("\n")[0]
            yield SimpleNamespace(url=url, said=said, process=process, records=path.parent / "records")
        finally:
            process.kill()


def main(path):
    import logging

    import numpy as np

    from edge.camera import Shot
    from edge.camera.files import Playback
    from edge.frame import Frame
    from edge.sim.belt import render
    from edge.station import read_station
    from sortline.running import run_station

    def shots(random):
        """The simulated photo-eye waits for each verdict, so a busy machine loses no part."""
        while True:
            for kind in ("good", "stone", "crack", "stone"):
                time.sleep(0.05)
                yield Shot(Frame.of(render(kind, random)), kind)

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    run_station(read_station(path), "cpu", None, True, Playback(shots(np.random.default_rng(0)), None))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
