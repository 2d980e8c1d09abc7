"""What was chosen on the running line. It is kept beside the records, so the user's own files are never written."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from edge.files import write_whole
from edge.settings import Settings, read_json
from edge.station.kinds import Outlet

FORMAT = 1
MAX_STEPS_BACK = 10
Identity = Annotated[str, Field(pattern="^[0-9a-f]+$")]


class Choice(Settings):
    job: str
    # By job, and then by the model that the station file names: teaching belongs to the model that it began from.
    taught: dict[str, dict[Identity, Identity]] = Field({})
    outlets: dict[str, dict[str, Outlet]] = Field({})  # by job, and then by class


class Choices(Settings):
    format: int = FORMAT
    models: dict[str, str | None]  # each job's own model, when these were chosen
    steps: list[Choice] = Field(min_length=1)  # the last one holds


class Shelf:
    def __init__(self, records: Path) -> None:
        self.folder = records.absolute() / "teaching"
        self._path, self.candidate = self.folder / "choices.json", self.folder / "candidate.sortline"
        self.fix = f"to start again from the station file alone, move {self.folder} away"

    def model(self, identity: str) -> Path:
        return self.folder / f"taught-{identity}.sortline"

    def read(self) -> Choices | None:
        return read_json(Choices, self._path, "file of choices", self.fix, FORMAT, 16) if self._path.exists() else None

    def write(self, choices: Choices) -> None:
        """Taught models that no step uses any more are removed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        write_whole(self._path, choices.model_dump_json(indent=2).encode())
        used = {self.model(each) for step in choices.steps for job in step.taught.values() for each in job.values()}
        for path in set(self.folder.glob(self.model("*").name)) - used:
            path.unlink(missing_ok=True)
