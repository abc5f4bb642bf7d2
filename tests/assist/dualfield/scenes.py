"""Small rendered scenes for the dual-field aid, whose right answers follow from what was put in them."""

from dataclasses import replace
from math import atan

import numpy as np

from edgekit.assist.dualfield.ground import GroundFinder
from edgekit.data.scenes.walks import Body, Kind, Material, Rig, Stretch, View, course, observe

RIG = Rig(size=(180, 240), laser_fov=2.04, fov=1.4, height=1.0, pitch=0.25, laser_pitch=atan(1 / 4))
EMPTY = replace(
    course(3).way, bodies=(), puddles=(), stairs=(), width=7, stretches=(Stretch(0, Material.SLABS),)
)
_RED, _BLUE = (0.2, 0.2, 0.9), (0.9, 0.3, 0.2)


def box(x, y, width, height, depth=0.3):
    """Its near face is `y` ahead of the start, and its middle `x` to the right."""
    return Body(x, y + depth / 2, (width, depth, height), False, colours=(_RED,) * 3)


def person(x, y):
    return Body(
        x, y, (0.5, 0.35, 1.7), True, Kind.PERSON, material=Material.CLOTH, colours=(_BLUE, _RED, _RED)
    )


def scene(*bodies, **changes):
    return replace(EMPTY, bodies=bodies, **changes)


def view_of(way, y=0.0, time=0.0, heading=0.0, rig=RIG):
    return View(way, rig, rig.camera(way, 0, y, heading, y), time, seed=1)


def scanned(view):
    return observe(view, image=True, depth=False, scan=True)


def beams_of(view):
    seen = observe(view, depth=False, scan=True)
    return GroundFinder().label(seen.scan, seen.laser, seen.camera, 0.0)


def straight_on(way, metres, rig=RIG):
    for y in np.arange(0, metres, 1.1 / rig.rate):
        yield view_of(way, y, y / 1.1, rig=rig)


def states(events):
    return {event.state for event in events}
