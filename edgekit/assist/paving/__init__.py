"""The paving aid: steering along tactile paving and over zebra crossings, from a colour camera alone.

`outline` turns a mask into edges on the ground, and `shapes` reads a path or a crossing from them.
"""

from edgekit.assist.paving.aid import Paving

__all__ = ["Paving"]
