"""The terrain aid: where one can walk, from a segmenter and a depth sensor.

`grid` shrinks and cleans a frame, `ground` finds the floor, `survey` where walking ends, `instances` the
stairs, people and vehicles, `memory` what has left the view, and `steering` the way to go.
"""

from edgekit.assist.terrain.aid import Terrain

__all__ = ["Terrain"]
