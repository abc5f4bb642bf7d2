"""Reports on one bundle or several: an offline HTML page, and a Markdown summary for CI jobs."""

from edgekit.reporting.pages import render, report
from edgekit.reporting.worst import save_worst_images

__all__ = ["render", "report", "save_worst_images"]
