"""Many builds at once: models by targets by precisions by cuts."""

from edgekit.sweep.building import matrix

__all__ = ["matrix"]
