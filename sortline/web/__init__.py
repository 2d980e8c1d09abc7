"""The dashboard. `hosting` is the station's side; the rest runs in a process of its own, without the line's imports."""
