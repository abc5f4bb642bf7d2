"""Seeded walks with exact depth and classes, sensor noise, and a simulated walker.

`courses` decides what stands where in a `world`; `geometry` casts rays at it and `paint` colours them;
`sensor` spoils the result; `views` joins these for a worn camera, and `walker` wears it.
"""

from edgekit.data.scenes.walks.courses import TEST_COURSES, Course, course
from edgekit.data.scenes.walks.geometry import Hits, cast, scan
from edgekit.data.scenes.walks.recording import observe, record
from edgekit.data.scenes.walks.sensor import Noise
from edgekit.data.scenes.walks.textures import Material
from edgekit.data.scenes.walks.views import Rig, View, stroll
from edgekit.data.scenes.walks.walker import Advice, Guide, Outcome, Walker, walk
from edgekit.data.scenes.walks.world import KINDS, Body, Kind, Stairs, Stretch, Walkway

__all__ = [
    "KINDS",
    "TEST_COURSES",
    "Advice",
    "Body",
    "Course",
    "Guide",
    "Hits",
    "Kind",
    "Material",
    "Noise",
    "Outcome",
    "Rig",
    "Stairs",
    "Stretch",
    "View",
    "Walker",
    "Walkway",
    "cast",
    "course",
    "observe",
    "record",
    "scan",
    "stroll",
    "walk",
]
