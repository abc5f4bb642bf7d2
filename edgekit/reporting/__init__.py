"""Reports on one bundle or several: an offline HTML page, and a Markdown summary for CI jobs."""

from edgekit.reporting.pages import render, report

__all__ = ["render", "report"]
