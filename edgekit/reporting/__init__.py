"""The HTML report."""

from collections.abc import Sequence
from pathlib import Path

from edgekit.reporting.worst import save_worst_images

__all__ = ["render", "save_worst_images"]


def render(folders: Sequence[Path]) -> str:
    return "<!doctype html>"
