from typing import Annotated, Literal

import typer

from sortline.cli.options import Json, StationFile


def run(
    station: StationFile,
    parts: Annotated[int | None, typer.Option(min=1, help="Stop after this many parts.")] = None,
    backend: Annotated[Literal["auto", "cpu", "cuda"] | None, typer.Option(help="Overrides the station file.")] = None,
    as_json: Json = False,
) -> None:
    """Run the line, until a signal or the end of a file source."""
    from edge.station import read_station
    from sortline.running import run_station
    from sortline.systemd import service

    settings = read_station(station)
    with service() as notify:
        run_station(settings, backend or settings.backend, parts, as_json, attachments=[notify])


COMMANDS = [run]
