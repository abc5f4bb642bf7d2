"""Whether an object is on course to meet the wearer, from where it was during the last second."""

import collections
import math
from typing import Deque, Optional, Tuple

import numpy as np

_WINDOW_S, _LEAST_WINDOW_S, _FEWEST = 1.0, 0.3, 4
_LEAST_SPEED = 0.3
_SURE_CLOSING, _SURE_COURSE = 4.0, 1.0  # standard errors


class Approach:
    """Places are metres: forward, and of the left and right edges to the right of the wearer's heading."""

    def __init__(self) -> None:
        self._past: Deque[Tuple[float, ...]] = collections.deque()

    def add(self, time: float, heading: float, forward: float, left: float, right: float) -> None:
        """`heading` is how far the camera has turned to the right, in radians, since any fixed moment."""
        self._past.append((time, heading, forward, left, right))
        while time - self._past[0][0] > _WINDOW_S and len(self._past) > _FEWEST:
            self._past.popleft()

    def in_path(self, width: float) -> bool:
        *_, left, right = self._past[-1]
        return left < width / 2 and right > -width / 2

    def contact(self, width: float) -> Optional[float]:
        """Seconds until it draws level, if at a steady speed it will then be in a path `width` wide."""
        if len(self._past) < _FEWEST or self._past[-1][0] - self._past[0][0] < _LEAST_WINDOW_S:
            return None
        times, headings, forward, left, right = np.array(self._past).T
        cos, sin = np.cos(headings - headings[-1]), np.sin(headings - headings[-1])
        aside = forward * sin
        places = np.array([forward * cos - (left + right) / 2 * sin, left * cos + aside, right * cos + aside])
        centred, means = times - times.mean(), places.mean(axis=1)
        speeds = places @ centred / (centred @ centred)
        misses = places - means[:, None] - speeds[:, None] * centred
        doubts = np.sqrt(np.square(misses).sum(axis=1) / ((len(times) - 2) * (centred @ centred)))
        if -speeds[0] < max(_LEAST_SPEED, _SURE_CLOSING * doubts[0]):
            return None
        lead = means[0] / -speeds[0]  # from the middle of the window
        (_, left, right), (_, left_doubt, right_doubt) = means + speeds * lead, _SURE_COURSE * doubts * lead
        on_course = left + left_doubt < width / 2 and right - right_doubt > -width / 2
        return max(0.0, float(lead - centred[-1])) if on_course and math.isfinite(lead) else None
