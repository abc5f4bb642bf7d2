"""A simulated walker who follows the terrain aid over seeded courses."""

import math
from dataclasses import replace

import numpy as np

from benchmarks.common import row, table
from edgekit.assist.events import UNKNOWN
from edgekit.assist.terrain import Terrain
from edgekit.data.scenes.walks import KINDS, Advice, Stairs, Walker, course, observe, walk
from edgekit.runtime.decode import Segmentation


class Listener:
    """Turns events, and nothing else, into steps. With no model, the aid is fed the view's noisy mask."""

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


def courses(seeds, model=None):
    columns = "Reached", "Of those with no stairs", "Collisions", "With people or vehicles", "Puddles"
    fed = "a trained model" if model else "true masks with noise"
    title = f"{len(seeds)} courses from seed {seeds[0]}, {fed}"
    table(title, "Walker", *columns, "Flights entered unwarned", "Median s")
    chosen = [course(seed) for seed in seeds]
    _row("straight", chosen, [walk(each) for each in chosen])
    aids = (Terrain([model], roles={"ignore": "background"}) if model else None for _ in chosen)
    _row("guided", chosen, [walk(each, Listener(aid)) for each, aid in zip(chosen, aids, strict=True)])


def _row(name, chosen, outcomes):
    hit = [kind for outcome in outcomes for kind in outcome.hit]
    reached, puddles, stumbles = np.sum([(o.reached, o.puddles, o.stumbles) for o in outcomes], axis=0)
    level = [outcome.reached for each, outcome in zip(chosen, outcomes, strict=True) if not each.way.stairs]
    movers, seconds = hit.count("person") + hit.count("vehicle"), np.median([o.seconds for o in outcomes])
    row(name, reached, f"{sum(level)} of {len(level)}", len(hit), movers, puddles, stumbles, round(seconds))


def enters_missed_flight(seed, way, seconds=30):
    """Whether the walker is led onto stairs up (1) or down (-1) that the network takes for ground."""
    rng, full = np.random.default_rng(seed), course(seed)
    flight = Stairs(rng.uniform(4, 6), int(rng.integers(1, 8)), way * rng.uniform(0.14, 0.18))
    bare = replace(full, way=replace(full.way, bodies=(), puddles=(), stairs=(flight,)), length=flight.y)
    aid = Terrain(classes=KINDS, roles={"walkable": "ground,stairs"})
    return walk(bare, Listener(aid), walker=Walker(patience=seconds)).reached


def missed_flights(seeds):
    table("Stairs that the network takes for ground", "Way", "Entered within 30 s")
    for name, way in (("down", -1), ("up", 1)):
        row(name, f"{sum(enters_missed_flight(seed, way) for seed in seeds)} of {len(seeds)}")
