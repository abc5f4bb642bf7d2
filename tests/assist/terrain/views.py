"""Rendered views of a few things on an open walkway. The aid is not told how the camera is mounted."""

from dataclasses import replace

from edgekit.assist.terrain import Terrain
from edgekit.data.scenes.walks import KINDS, Rig, View, course, observe
from edgekit.runtime.decode import Segmentation

EXACT = Rig(noise=None, sway=0)


def view_of(rig=EXACT, y=0.0, time=0.0, **things):
    way = replace(course(0).way, **{"width": 30.0, "bodies": (), "puddles": (), "stairs": (), **things})
    return View(way, rig, rig.camera(way, 0, y, 0, y), time, 0)


def terrain(**settings):
    return Terrain(classes=KINDS, settings={"frozen_after": 1e9, **settings})


def told(view, aid=None, depth=None, mask=None):
    """The frame's events, by kind."""
    seen = observe(view)
    camera = seen.camera._replace(height=None, pitch=None)
    seen = seen._replace(camera=camera, depth=view.depth if depth is None else depth)
    events = (aid or terrain()).step(seen, segment=Segmentation(view.mask if mask is None else mask))
    return {event.kind: event for event in events}


def approach(until, aid=None, rig=EXACT, mask=lambda view: view.mask, **things):
    """Each place and its events, on a walk straight ahead at 1 m/s."""
    aid = aid or terrain()
    views = [view_of(rig, frame / 5, frame / 5, **things) for frame in range(round(5 * until))]
    return [(view.time, told(view, aid, mask=mask(view))) for view in views]
