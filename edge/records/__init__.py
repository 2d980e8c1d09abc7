"""A station's records. What only reads them imports nothing of the line, so the dashboard's process stays small."""

from edge.records.reading import read_records
from edge.records.tables import COLUMNS

__all__ = ["COLUMNS", "read_records"]
