"""[[rule]]"""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from edge.errors import SortlineError
from edge.model.file import Manifest
from edge.outcome import SIZES
from edge.settings import Settings, suggest
from edge.station.kinds import Label, OneOrMore, Outlet
from edge.vision.prepare import Preprocessing

_GOOD = {"good", "ok", "pass", "accept", "sound"}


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


def check_rules(rules: Sequence[Rule], manifest: Manifest | None) -> None:
    """Refuse a rule that asks of its model what the model cannot give."""
    classes, settings = (manifest.classes, manifest.preprocessing) if manifest else ([], Preprocessing())
    for number, rule in enumerate(rules, 1):
        if rule.tolerances and not (settings.rig and settings.locating):
            raise SortlineError(
                f"rule {number} tests a size, but the model measures none; train it on pairs with --rig"
            )
        for label in rule.label or ():
            if label not in classes:
                fix = suggest(label, classes) if classes else 'add model = "NAME.sortline"'
                raise SortlineError(f"rule {number} names {label!r}, which is no class of the model; {fix}")


def good_at_outlet_0(rules: Sequence[Rule]) -> str | None:
    """A class that is plainly the good one, and that the rules send where nothing fires."""
    outlets: dict[str, set[int]] = {}
    for rule in rules:
        for label in rule.label or ():
            outlets.setdefault(label, set()).add(rule.outlet)
    return next((label for label, used in outlets.items() if label.casefold() in _GOOD and used == {0}), None)
