"""Low obstacles that pass out of the bottom of the view before they are reached."""

from typing import Optional

import numpy as np

from edgekit.assist.terrain.line import WET, Line

_SPEED = 0.8  # metres a second: the user's own is not known, and a slow guess remembers for longer
_BAND = 0.5  # metres either side of the nearest floor in view
_ASIDE = 0.6  # metres; a thing that was steered round is still seen this near the path
_PASSED = 0.3
_SIGHTINGS = 2


class Underfoot:
    """What lay in the path at the bottom of the view and then vanished is taken to be still in the path."""

    def __init__(self, width: float) -> None:
        self._half = width / 2
        self._line: Optional[Line] = None
        self._time, self._sightings = 0.0, 0

    def recall(self, line: Line, nearest: float, time: float) -> Line:
        """The line, with what is remembered. `nearest` is the distance at which the floor comes into view."""
        across, ahead = np.abs(line.points[:, 0]), line.points[:, 1]
        low = (line.causes <= WET) & (ahead < nearest + _BAND)
        in_path = low & (across < self._half) & (ahead > nearest / 2)
        if in_path.any():
            self._line, self._time = Line(line.points[in_path], line.causes[in_path]), time
            self._sightings += 1
            return line
        if self._line is not None and self._sightings >= _SIGHTINGS:
            points = self._line.points - (0, _SPEED * (time - self._time))
            if points[:, 1].max() > _PASSED and not (low & (across < self._half + _ASIDE)).any():
                points[:, 1] = np.maximum(points[:, 1], _PASSED)
                return line.joined(points, self._line.causes)
        self._line, self._sightings = None, 0
        return line
