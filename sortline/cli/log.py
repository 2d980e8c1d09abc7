import sys
from typing import Annotated

import typer

from edge.errors import SortlineError
from sortline.cli.options import Json, StationFile, report


def log(
    station: StationFile,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    lot: Annotated[str | None, typer.Option(help="Only the parts of this lot.")] = None,
    audit: Annotated[bool, typer.Option("--audit", help="Print the changes, resets and alarms instead.")] = False,
    as_json: Json = False,
) -> None:
    """Print the records, a row a part."""
    from edge.records import reading
    from edge.records.tables import storable
    from edge.station import read_station

    if as_csv and as_json:
        raise SortlineError("choose --csv or --json, not both")
    if audit and (as_csv or lot):
        raise SortlineError("--audit goes with --json, but not with --csv or --lot")
    folder = read_station(station).records
    if audit:
        for row in reading.read_audit(folder):
            report(row, _printable(f"{row['time']}  {row['action']:<10}  {row['text']}  ({row['who']})"), as_json)
        return
    rows = reading.read_records(folder, ("lot", storable(lot) or "") if lot else None)
    if as_csv:
        sys.stdout.writelines(reading.as_csv(rows))
        return
    for row in rows:
        seen = f"{row['label']} {row['confidence'] or 0:.2f}" if row["label"] else "-"
        text = f"{row['part']:>7}  {row['time']}  outlet {row['outlet']}  {row['outcome']:<7}  {seen}"
        report(row, _printable(text + (f"  ({row['reason']})" if row["reason"] else "")), as_json)


def _printable(text: str) -> str:
    """A name must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


COMMANDS = [log]
