"""The manual's pages, and the code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)


def blocks(page):
    """Each fenced block's language and text."""
    return [(language, text.replace("\\\n", " ")) for _, language, text in _FENCE.findall(page.read_text())]


def prose(page):
    return _FENCE.sub("", page.read_text())
