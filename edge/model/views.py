"""One verdict from several views of a part. docs/carriers.md gives the reasons."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median, median_high

from edge.model.file import Manifest
from edge.outcome import SIZES, Doubt, Part

_CROWDED = 0.2  # the share of the views that must show several parts: two that touch can look like one
_SURE, _FAR = 0.9, 1.5  # what one view must reach to condemn a part, unless training has measured that


def merge_views(views: Sequence[Part], manifest: Manifest | None, min_views: int) -> Part:
    """The box, the region and the snapshot are those of the view that tells most for the verdict."""
    usable = [view for view in views if _usable(view, manifest)]
    if broken := [view for view in views if view.reason == "not a number"]:
        return replace(broken[0], views=len(usable))
    crowded = [view for view in views if view.reason == "several parts"]
    if crowded and len(crowded) >= _CROWDED * len(views):
        return replace(crowded[0], views=len(views))
    if len(usable) < max(min_views, 1):
        last = (usable or views or [Part(None, 0.0, None)])[-1]
        return replace(last, confidence=0.0, reason="too few views", views=len(usable))
    if len(usable) == 1:
        return usable[0]
    part = _verdict(usable, manifest) if manifest and manifest.classes else usable[len(usable) // 2]
    names = dict.fromkeys(name for view in usable for name in view.grades)
    grades = {name: median(view.grades[name] for view in usable if name in view.grades) for name in names}
    length_mm, width_mm, height_mm = (_middle([getattr(view, size) for view in usable]) for size in SIZES)
    return replace(part, length_mm=length_mm, width_mm=width_mm, height_mm=height_mm, grades=grades, views=len(usable))


def _usable(view: Part, manifest: Manifest | None) -> bool:
    """A strange view counts, unless it is strange because the frame's edge cuts it."""
    if view.reason == "unlike anything taught":
        return not (
            manifest and manifest.classes and manifest.needs_whole_parts and view.region and view.region.at_edge
        )
    return view.reason is None


def _verdict(views: Sequence[Part], manifest: Manifest) -> Part:
    each = [_chances(view) for view in views]
    chances = {label: sum(shares.get(label, 0.0) for shares in each) / len(each) for label in manifest.classes}
    label = max(chances, key=chances.__getitem__)
    flaws = [sum(shares.get(defect, 0.0) for defect in manifest.defects) for shares in each]
    # Each further view is another chance of a false alarm, so the odds that one view needs grow with their number.
    if max(flaws) >= (manifest.defect_chance or min(len(views) / (len(views) + 1), _SURE)):
        worst = each[flaws.index(max(flaws))]
        chances, label = dict(worst), max(manifest.defects, key=lambda defect: worst.get(defect, 0.0))
    telling = max(views, key=lambda view: _chances(view).get(label, 0.0))
    strangeness, reason = median_high(view.strangeness for view in views), _doubt(telling, label, manifest)
    # An infinite strangeness is a size out of range, and sizes go by the median.
    strangest = max(views, key=lambda view: view.strangeness if math.isfinite(view.strangeness) else 0)
    if strangeness > 1:
        telling, reason = strangest if strangest.unknown else telling, "unlike anything taught"
    elif label not in manifest.defects and (manifest.worst_strangeness or _FAR) < strangest.strangeness < math.inf:
        telling, strangeness, reason = strangest, strangest.strangeness, "unlike anything taught"
    confidence = 0.0 if reason else chances[label]
    return replace(telling, label=label, confidence=confidence, reason=reason, chances=chances, strangeness=strangeness)


def _doubt(telling: Part, label: str, manifest: Manifest) -> Doubt | None:
    """A defect rests on one view, so it is as doubtful as that view."""
    return telling.reason if label in manifest.defects else None


def _chances(view: Part) -> Mapping[str, float]:
    return view.chances or ({view.label: view.confidence} if view.label else {})


def _middle(sizes: Sequence[float | None]) -> float | None:
    measured = [mm for mm in sizes if mm is not None]
    return median(measured) if measured else None
