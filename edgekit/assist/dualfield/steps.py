"""A change of level across the whole scan: a kerb, stairs, or a wall square to the way.

The scan alone cannot tell it from a nod, since both only move the ground line. But a nod moves the picture
too. So if the horizon jumps in the level view, which is steadied by the ground line, the line has lied.
"""

import math
from typing import NamedTuple, Optional

from edgekit.assist.dualfield.motion import Motion
from edgekit.assist.dualfield.views import ROWS_PER_NEARNESS

_JUMP = 0.075 * ROWS_PER_NEARNESS  # what a step of 7.5% of the laser's height makes
_FADES_S = 1.0  # slower changes are slopes, or drift
_KEPT_S = 10.0
_PASSED = -1.0  # metres. Taking the step moves the line back, which is no second step


class Step(NamedTuple):
    rises: bool
    distance: float
    time: float  # when it was found


class StepWatch:
    def __init__(self) -> None:
        self._step: Optional[Step] = None
        self._shift, self._time = 0.0, 0.0

    @property
    def ahead(self) -> Optional[Step]:
        return self._step if self._step and self._step.distance > 0 else None

    def update(self, motion: Motion, reach: float, time: float) -> None:
        """The first step found is kept until the walker has passed it."""
        self._shift = self._shift * math.exp(-abs(time - self._time) / _FADES_S) + motion.sink
        self._time = time
        if self._step:
            self._step = self._step._replace(distance=self._step.distance + float(motion.transform[0, 2]))
            if self._step.distance < _PASSED or abs(time - self._step.time) > _KEPT_S:
                self._step, self._shift = None, 0.0
        elif abs(self._shift) > _JUMP:
            self._step = Step(self._shift > 0, reach / (1 + max(self._shift, 0) / ROWS_PER_NEARNESS), time)
