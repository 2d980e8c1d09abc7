"""Two real belts, from station files that give only the source and the direction. The counts are model-labelled."""

import pytest

from tests.support.commands import rows


@pytest.mark.parametrize(
    ("name", "direction", "count", "slack"), [("eggs-belt.mp4", "right", 38, 1), ("items-sheet.avi", "up", 7, 0)]
)
def test_the_parts_are_counted(data, tmp_path, name, direction, count, slack):
    station = tmp_path / "station.toml"
    station.write_text(f'[[camera]]\nsource = "{data / "video" / name}"\n[line]\ndirection = "{direction}"\n')
    assert rows("run", station)[0]["parts"] == pytest.approx(count, abs=slack)
