"""People and vehicles that come at the user. They can see, so the user stands still and lets them pass."""

import collections
import math
from typing import Deque, Tuple

_WALKING = 1.2  # metres a second at full pace
_OWN_SPEED = 0.3, 15.0  # metres a second: slower is noise, and faster is another thing come into view
_CONTACT_S = 1.8
_WINDOW_S = 0.35
_WAIT_S = 0.8


class Approach:
    def __init__(self) -> None:
        self._past: Deque[Tuple[float, float, float]] = collections.deque()
        self._until = -math.inf

    def wait(self, distance: float, pace: float, time: float) -> bool:
        """`distance` is to the nearest one in the way, or infinite; `pace` is what the user was last told."""
        self._past.append((time, distance, pace))
        while len(self._past) > 2 and time - self._past[1][0] >= _WINDOW_S:
            self._past.popleft()
        (then, was, _), (between, middle, _) = self._past[0], self._past[len(self._past) // 2]
        if time - then >= _WINDOW_S and was + distance < math.inf:
            closing = (was - distance) / (time - then)
            steady = abs(was - closing * (between - then) - middle) < 0.1 + 0.25 * (was - distance)
            own = closing - _WALKING * max(told for _, _, told in self._past)
            if steady and _OWN_SPEED[0] < own < _OWN_SPEED[1] and distance < _CONTACT_S * closing:
                self._until = time + _WAIT_S
        return time < self._until
