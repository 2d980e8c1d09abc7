import csv
import itertools
import sys
from typing import Annotated

import typer

from edge.errors import SortlineError
from sortline.cli.options import Json, StationFile, report


def log(
    station: StationFile,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    as_json: Json = False,
) -> None:
    """Print the records, a row a part."""
    from edge.records import COLUMNS, read_records
    from edge.station import read_station

    if as_csv and as_json:
        raise SortlineError("choose --csv or --json, not both")
    rows = read_records(read_station(station).records)
    if as_csv:
        first = list(itertools.islice(rows, 1))  # any error comes before the header
        writer = csv.writer(sys.stdout)
        writer.writerow(COLUMNS)
        writer.writerows(map(_as_text, row.values()) for row in itertools.chain(first, rows))
        return
    for row in rows:
        seen = f"{row['label']} {row['confidence']:.2f}" if row["label"] else "-"
        text = f"{row['part']:>7}  {row['time']}  outlet {row['outlet']}  {row['outcome']:<7}  {seen}"
        report(row, text + (f"  ({row['reason']})" if row["reason"] else ""), as_json)


def _as_text(value: object) -> object:
    """A spreadsheet would run a class or a file named `=1+1`."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


COMMANDS = [log]
