"""`sortline calib`: each module here lists its `COMMANDS`."""
