import tempfile
from pathlib import Path
from typing import Annotated

import typer

from sortline.cli.options import Backend, Json

MODEL = Path(__file__).parents[1] / "demo.sortline"
STEREO_MODEL = MODEL.with_stem("demo-stereo")


def demo(
    stereo: Annotated[bool, typer.Option("--stereo", help="Sort and measure small parts under two cameras.")] = False,
    parts: Annotated[int, typer.Option(min=1, help="How many parts to sort.")] = 120,
    backend: Backend = "auto",
    as_json: Json = False,
) -> None:
    """Sort rendered parts on a simulated station."""
    from edge.sim.belt import Belt
    from edge.sim.parts import KINDS
    from edge.sim.stereo import StereoBelt
    from edge.station import Station
    from sortline.running import run_station

    labels = list(KINDS) if stereo else ["good", "crack", "dirty"]
    # A pair takes longer to render than to inspect, so the stereo belt waits for each part's verdict.
    cameras = [{"role": "left"}, {"role": "right"}] if stereo else [{"fps": 25}]
    with tempfile.TemporaryDirectory() as records:
        station = {
            "model": STEREO_MODEL if stereo else MODEL,
            "records": records,
            "camera": [{"source": "rendered", **camera} for camera in cameras],
            "rule": [{"label": label, "outlet": outlet} for outlet, label in enumerate(labels, 1)],
        }
        run_station(Station.model_validate(station), backend, parts, as_json, StereoBelt(1) if stereo else Belt(1))


COMMANDS = [demo]
