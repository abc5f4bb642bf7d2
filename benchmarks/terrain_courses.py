"""A simulated walker who follows the terrain aid over seeded courses."""

import math

import numpy as np

from benchmarks.common import row, table
from edgekit.assist.events import UNKNOWN
from edgekit.assist.terrain import Terrain
from edgekit.data.scenes.walks import KINDS, Advice, Rig, course, observe, walk
from edgekit.runtime.decode import Segmentation


class Listener:
    """Turns events, and nothing else, into steps."""

    def __init__(self, aid=None):
        self.aid = aid or Terrain(classes=KINDS)
        self.moved = 0.0

    def __call__(self, view):
        if self.aid.models:
            return self.advice(self.aid.step(observe(view, image=True)))
        return self.advice(self.aid.step(observe(view), segment=Segmentation(view.mask)))

    def advice(self, events):
        path = events[0]
        pace = 0 if path.state == UNKNOWN else path.details["pace"]
        if pace:
            self.moved = path.time
        stairs = any(event.kind == "stairs" for event in events)
        # One who has stood for a while faces the goal again.
        if (path.time - self.moved) % 7 > 5:
            return Advice(None, 0, stairs)
        return Advice(math.radians(path.bearing or 0), pace, stairs)


def courses(seeds, models=()):
    """With no model, the aid is fed the renderer's masks with the sensor's noise."""
    fed = "a trained model" if models else "true masks with noise"
    columns = "Reached", "Collisions", "With people or vehicles", "Puddles", "Unannounced stairs", "Median s"
    table(f"{len(seeds)} courses from seed {seeds[0]}, {fed}", "Walker", *columns)
    rig = Rig(size=(240, 320)) if models else Rig()
    for name in ("straight", "guided"):
        outcomes = []
        for seed in seeds:
            aid = Terrain(models, classes=None if models else KINDS)
            outcomes.append(walk(course(seed), Listener(aid) if name == "guided" else None, rig))
        hit = [kind for outcome in outcomes for kind in outcome.hit]
        reached, puddles, stumbles = np.sum([(o.reached, o.puddles, o.stumbles) for o in outcomes], axis=0)
        seconds = round(np.median([outcome.seconds for outcome in outcomes]))
        row(name, reached, len(hit), hit.count("person") + hit.count("vehicle"), puddles, stumbles, seconds)
