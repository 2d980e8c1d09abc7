import tempfile
from pathlib import Path
from typing import Annotated

import typer

from sortline.cli.options import Backend, Json

MODEL = Path(__file__).parents[1] / "demo.sortline"


def demo(
    parts: Annotated[int, typer.Option(min=1, help="How many eggs to sort.")] = 120,
    backend: Backend = "auto",
    as_json: Json = False,
) -> None:
    """Sort rendered eggs on a whole simulated station, with no hardware."""
    from edge.sim.belt import Belt
    from edge.station import Station
    from sortline.running import run_station

    with tempfile.TemporaryDirectory() as records:
        station = Station.model_validate(
            {
                "model": MODEL,
                "records": records,
                "camera": {"source": "rendered", "fps": 25},
                "rule": [
                    {"label": "good", "outlet": 1},
                    {"label": "crack", "outlet": 2},
                    {"label": "dirty", "outlet": 3},
                ],
            }
        )
        typer.echo(
            "Rendered eggs: good ones go to outlet 1, cracked to 2, dirty to 3, and anything else to 0.", err=True
        )
        run_station(station, backend, parts, as_json, Belt(seed=1))
