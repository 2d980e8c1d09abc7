"""The line: from a frame to a recorded outcome."""
