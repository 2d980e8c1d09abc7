import typer

calib = typer.Typer(name="calib", help="Calibrate the cameras, and write a rig file.", rich_markup_mode=None)
