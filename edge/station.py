"""The station file. docs/station.md describes every key."""

import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import tomli
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from edge.backend import BackendName
from edge.controller import wire
from edge.controller.text import check_template
from edge.errors import SortlineError
from edge.model.file import Manifest
from edge.outcome import SIZES
from edge.settings import Settings, explain, suggest
from edge.vision.prepare import Preprocessing

MAX_BYTES = 1 << 20
_PYLON_KEYS = {"trigger", "trigger_edge", "exposure_us", "gain_db", "region", "pixel_format", "pfs", "images"}

Item = TypeVar("Item")


def _beside_station(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "") / path.expanduser()


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


Beside = Annotated[Path, AfterValidator(_beside_station)]
OneOrMore = Annotated[list[Item], BeforeValidator(lambda given: given if isinstance(given, list) else [given])]
Lower = BeforeValidator(lambda given: given.strip().lower() if isinstance(given, str) else given)
Outlet = Annotated[int, BeforeValidator(_no_truth_value), Field(ge=0, le=255)]
Label = Annotated[
    str, Field(coerce_numbers_to_str=True), AfterValidator(lambda name: unicodedata.normalize("NFC", name))
]


def _rising(limits: Any) -> Any:
    if not (
        isinstance(limits, list | tuple)
        and len(limits) == 2
        and all(type(mm) in (int, float) for mm in limits)
        and limits[0] < limits[1]
    ):
        raise ValueError("give the least and then the most, as in [11.8, 12.2]")
    return limits


Tolerance = Annotated[tuple[float, float], BeforeValidator(_rising)]


def _locate_source(source: str, info: ValidationInfo) -> str:
    if source.lower().startswith("pylon:"):
        return "pylon:" + source[6:].strip()
    return str(_beside_station(Path(source), info))


class CameraSettings(Settings):
    source: Annotated[str, Field(min_length=1), AfterValidator(_locate_source)]
    role: Annotated[Literal["left", "right"], Lower] | None = None
    fps: float | None = Field(None, gt=0, le=10_000)
    bits: int | None = Field(None, ge=9, le=16)
    max_delay_ms: float = Field(50, gt=0, le=10_000)
    trigger: Annotated[Literal["software", "line1", "line2", "line3", "line4"], Lower] = "software"
    trigger_edge: Annotated[Literal["rising", "falling"], Lower] = "rising"
    exposure_us: float | None = Field(None, gt=0)
    gain_db: float | None = None
    region: tuple[int, int, int, int] | None = None
    pixel_format: str | None = None
    pfs: Beside | None = None
    images: Beside | None = None

    @property
    def kind(self) -> Literal["pylon", "emulator", "v4l2", "video", "folder"]:
        if self.source.startswith("pylon:"):
            return "emulator" if self.source.startswith("pylon:0815-") else "pylon"
        if self.source.startswith(("/dev/video", "/dev/v4l/")):
            return "v4l2"
        return "video" if Path(self.source).is_file() else "folder"

    @property
    def wired(self) -> bool:
        return self.trigger != "software"

    @model_validator(mode="after")
    def _fits_the_source(self) -> "CameraSettings":
        if not self.source.startswith("pylon:") and (keys := _PYLON_KEYS & self.model_fields_set):
            raise ValueError(f'{min(keys)} is only for a Basler camera, as in source = "pylon:40012345"')
        if self.images and self.kind != "emulator":
            raise ValueError('images is only for pylon\'s emulator, source = "pylon:0815-0000"')
        return self


class LineSettings(Settings):
    trigger: Annotated[Literal["sensor"], Lower] = "sensor"
    direction: Annotated[Literal["left", "right", "up", "down"], Lower] = "right"
    speed_mm_s: float | None = Field(None, gt=0)
    failsafe_outlet: Outlet = 0


class ControllerSettings(Settings):
    port: str = "sim"
    protocol: Annotated[Literal["sortline", "text"], Lower] = "sortline"
    baud: int = Field(115_200, gt=0, le=12_000_000)
    template: Annotated[str, AfterValidator(check_template)] = "{part} {outlet}\n"
    can_stop_belt: bool = False

    @model_validator(mode="after")
    def _fits_the_protocol(self) -> "ControllerSettings":
        if "template" in self.model_fields_set and self.protocol != "text":
            raise ValueError('a template needs protocol = "text"')
        return self


class Rule(Settings):
    label: OneOrMore[Label] | None = None
    min_confidence: float = Field(0, ge=0, le=1)
    length_mm: Tolerance | None = None
    width_mm: Tolerance | None = None
    height_mm: Tolerance | None = None
    outlet: Outlet

    @property
    def tolerances(self) -> dict[str, tuple[float, float]]:
        return {size: limits for size in SIZES if (limits := getattr(self, size))}


class GateSettings(Settings):
    outlet: Annotated[Outlet, Field(ge=1)]
    distance_mm: float = Field(gt=0)
    delay_ms: float = Field(0, ge=0)
    pulse_ms: float = Field(50, gt=0, le=60_000)
    output: int | None = Field(None, ge=0, le=254)


class Station(Settings):
    model: Beside | None = None
    rig: Beside | None = None
    records: Beside = Field(Path("records"), validate_default=True)
    backend: Annotated[BackendName, Lower] = "auto"
    camera: OneOrMore[CameraSettings] = Field(min_length=1, max_length=2)
    line: LineSettings = LineSettings()
    controller: ControllerSettings = ControllerSettings()
    rule: OneOrMore[Rule] = Field([])
    gate: OneOrMore[GateSettings] = Field([], max_length=255)

    @property
    def gated_outlets(self) -> list[int]:
        return sorted({self.line.failsafe_outlet, *(rule.outlet for rule in self.rule)} - {0})

    def after_us(self, gate: GateSettings) -> int:
        """From the trigger to when the gate must be switched on."""
        assert self.line.speed_mm_s
        return round(1e6 * gate.distance_mm / self.line.speed_mm_s - 1e3 * gate.delay_ms)

    def check_model(self, manifest: Manifest | None) -> None:
        """Refuse a station that asks of its model what the model cannot give."""
        classes, settings = (manifest.classes, manifest.preprocessing) if manifest else ([], Preprocessing())
        if settings.stereo and len(self.camera) == 1:
            raise SortlineError(
                'the model was trained on pairs; give the station cameras with role = "left" and "right"'
            )
        if len(self.camera) == 2 and not settings.stereo:
            raise SortlineError("a left and a right camera need a model that was trained on pairs")
        for number, rule in enumerate(self.rule, 1):
            if rule.tolerances and not (settings.rig and settings.locating):
                raise SortlineError(
                    f"rule {number} tests a size, but the model measures none; train it on pairs with --rig"
                )
            for label in rule.label or ():
                if label not in classes:
                    fix = suggest(label, classes) if classes else 'add model = "NAME.sortline"'
                    raise SortlineError(f"rule {number} names {label!r}, which is no class of the model; {fix}")

    @field_validator("camera")
    @classmethod
    def _left_then_right(cls, cameras: list[CameraSettings]) -> list[CameraSettings]:
        cameras = sorted(cameras, key=lambda camera: camera.role or "")
        if [camera.role for camera in cameras] not in ([None], ["left", "right"]):
            raise ValueError('give one camera with no role, or one with role = "left" and one with role = "right"')
        if len({(camera.kind, camera.wired, camera.fps or cameras[0].fps) for camera in cameras}) > 1:
            raise ValueError("the left and right cameras need one kind of source, one kind of trigger and one fps")
        return cameras

    @model_validator(mode="after")
    def _can_work(self) -> "Station":
        camera, controller = self.camera[0], self.controller
        if camera.kind == "video" and "trigger" not in self.line.model_fields_set:
            raise ValueError(
                'parts cannot be followed through a video; if each frame is one part, set trigger = "sensor" in [line]'
            )
        if controller.protocol == "text" and camera.kind in ("pylon", "v4l2") and not camera.wired:
            raise ValueError(
                'a text controller announces no parts; wire the photo-eye to a Basler camera, and set trigger = "line1"'
            )
        if self.line.failsafe_outlet and not controller.can_stop_belt:
            raise ValueError(
                "with a failsafe_outlet other than 0, a fault must stop the belt; "
                "wire that, and set can_stop_belt = true in [controller]"
            )
        if controller.protocol == "sortline" and (self.gate or controller.port != "sim"):
            self._check_gates()
        return self

    def _check_gates(self) -> None:
        outlets = [gate.outlet for gate in self.gate]
        outputs = [index if gate.output is None else gate.output for index, gate in enumerate(self.gate)]
        if missing := [outlet for outlet in self.gated_outlets if outlet not in outlets]:
            raise ValueError(f"outlet {missing[0]} has no gate; add a [[gate]] with outlet = {missing[0]}")
        if len(set(outlets)) < len(outlets) or len(set(outputs)) < len(outputs):
            raise ValueError("two gates share an outlet or an output; give each its own")
        if self.gate and not self.line.speed_mm_s:
            raise ValueError("gates are timed from the belt's speed; set speed_mm_s in [line]")
        for gate in self.gate:
            if not 0 < self.after_us(gate) <= wire.MAX_US:
                raise ValueError(
                    f"outlet {gate.outlet}'s gate would have to fire {self.after_us(gate) / 1000:g} ms after the "
                    "trigger; check distance_mm, delay_ms and speed_mm_s"
                )


def read_station(path: Path) -> Station:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise SortlineError(f"{path} is over 1 MB, so it is no station file")
        return Station.model_validate(tomli.loads(text), context=path.absolute().parent)
    except OSError as error:
        raise SortlineError(f"cannot read the station file {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SortlineError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except tomli.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1][:80]  # quoted, it shows what an editor hides, like a no-break space
        raise SortlineError(f"{path} is not valid TOML: {error}, in {line!r}") from error
    except RecursionError as error:
        raise SortlineError(f"{path} is not valid TOML: it is nested too deeply") from error
    except ValidationError as error:
        raise SortlineError(f"{path}: {explain(error)}") from error
