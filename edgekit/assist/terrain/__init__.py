"""The terrain aid: where one can walk, from a segmenter and a depth sensor.

`grid` shrinks and cleans a frame, `ground` finds the floor, `survey` what stands on it, `instances` the
stairs, people and vehicles, `line` where walking ends, `underfoot` what has left the view, and `steering`
the way to go, or with `approach` when to wait.
"""

from edgekit.assist.terrain.aid import Terrain

__all__ = ["Terrain"]
