"""One verdict from several views of a part."""

from collections.abc import Sequence
from dataclasses import replace

from edge.model.file import Manifest
from edge.outcome import Part


def merge_views(views: Sequence[Part], manifest: Manifest | None, min_views: int) -> Part:
    if len(views) < min_views:
        return Part(None, 0.0, views[-1].box if views else None, "too few views", views=len(views))
    return replace(min(views, key=lambda view: view.confidence), views=len(views))
