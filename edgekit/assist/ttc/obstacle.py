"""What the aid knows of one track: its readings of the last seconds, its course and when it arrives."""

import collections
import math
from typing import Deque, NamedTuple, Optional

import numpy as np

from edgekit.assist.approach import Approach
from edgekit.assist.events import CAUTION, CLEAR, DANGER
from edgekit.assist.tracking import Track
from edgekit.assist.ttc.history import WINDOW
from edgekit.assist.ttc.scale import by_expansion

_JUMP = 0.15  # the logarithm of a step in distance that the box's size must bear out
_DOUBT_S = 0.25  # after which a jump that lasts is taken for the truth


class Sighting(NamedTuple):
    time: float
    reading: np.ndarray
    whole: np.ndarray  # [2]: the frame cut neither the box's width nor its height


class Obstacle:
    def __init__(self, track: Track) -> None:
        self.track, self.name, self.state = track, "", CLEAR
        self.past: Deque[Sighting] = collections.deque()
        self.times, self.readings = np.zeros(0), np.zeros((0, 5))  # of `past`, as the network takes them
        self.approach = Approach()
        self.bearing = self.distance = 0.0
        self.read_at = track.first_seen  # when depth was last read
        self.arrival: Optional[float] = None  # on the source's clock; infinite beyond the horizon
        self.confirmed = self.on_course = False
        self.urgent_at = {CAUTION: -math.inf, DANGER: -math.inf}

    def seconds(self, now: float) -> float:
        """It counts down while the obstacle is out of view."""
        return math.inf if self.arrival is None else max(0.0, self.arrival - now)

    def add(self, sighting: Sighting, measured: bool) -> bool:
        """Whether it was believed: a box may read what is in front of it or behind, which is no motion.

        A model's distance is not `measured`. It jumps all the time, and no speed is taken from it.
        """
        while self.past and sighting.time - self.past[0].time > WINDOW:
            self.past.popleft()
        if measured and self.past and _is_jump(self.past[-1], sighting):
            if sighting.time - self.read_at < _DOUBT_S:
                return False
            self.past.clear()
            self.approach, self.arrival = Approach(), None
        self.past.append(sighting)
        self.times, readings, whole = (np.array(part) for part in zip(*self.past))
        self.readings, self.read_at = readings if measured else by_expansion(readings, whole), sighting.time
        return True


def _is_jump(before: Sighting, now: Sighting) -> bool:
    """What comes nearer grows by as much. A side that the frame cuts shows nothing either way."""
    nearer, whole = math.log(before.reading[4] / now.reading[4]), before.whole & now.whole
    if abs(nearer) < _JUMP or not whole.any():
        return False
    return bool((np.log(now.reading[2:4] / before.reading[2:4])[whole] / nearer).max() < 0.5)
