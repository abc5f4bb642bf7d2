"""How the walker has moved between two frames: the turn from the horizon, the step from the near ground."""

import math
from typing import NamedTuple, Optional, Tuple

import cv2
import numpy as np

from edgekit.assist.dualfield import views
from edgekit.assist.dualfield.descriptors import log_gray

_STEP = math.radians(0.25)  # to a column of the panorama
_SLOPES = np.tan(np.arange(-160, 161) * _STEP)
_PANORAMA = np.broadcast_arrays(
    (views.MIDDLE + views.COLUMNS_PER_SLOPE * _SLOPES).astype(np.float32),
    (views.HORIZON + np.arange(-34, 32, 2)[:, None] * np.hypot(1, _SLOPES)).astype(np.float32),
)
_SOUGHT = slice(8, 25), slice(100, 221)  # the part that is looked for in the last panorama

_NEAR_ROWS = 100  # of the top view
_PATCH_ROWS, _PATCH_COLUMNS = slice(56, 98), slice(72, 138)
_WALKER = views.in_top(np.zeros(()), np.zeros(()))
_FEET = float(_WALKER[0]), float(_WALKER[1]) - (views.TOP_SHAPE[0] - _NEAR_ROWS)
_FASTEST = 2.5  # metres a second
_KEY_EVERY_S, _LONGEST_S = 0.18, 1.0
_LEAST_LIKENESS = 0.3
_GRAIN = 4  # levels of contrast; with more, one object's edges would outvote the ground


class Motion(NamedTuple):
    """From the last frame to this one. What cannot be measured is 0."""

    transform: np.ndarray = np.eye(3)  # of (x, y, 1) in the body frame
    sink: float = 0.0  # rows by which the horizon has moved down in the level view

    @property
    def turn(self) -> float:
        """Degrees to the right."""
        return math.degrees(math.atan2(self.transform[1, 0], self.transform[0, 0]))


class _Key(NamedTuple):
    time: float
    panorama: np.ndarray
    ground: np.ndarray


class Odometer:
    """Frames are matched with one a fifth of a second old, since shorter steps are under a pixel."""

    def __init__(self) -> None:
        self._key: Optional[_Key] = None
        self._since_key = np.eye(3)
        self._speed = 0.0

    def update(self, level: np.ndarray, top: np.ndarray, reach: float, time: float) -> Motion:
        ground = log_gray(top[-_NEAR_ROWS:]).astype(np.float32)
        panorama = log_gray(cv2.remap(level, _PANORAMA[0].copy(), _PANORAMA[1].copy(), cv2.INTER_LINEAR))
        grain = np.clip(ground - cv2.blur(ground, (15, 15)), -_GRAIN, _GRAIN)
        now, key = _Key(time, panorama, grain), self._key
        if key is None or not 0 <= time - key.time <= _LONGEST_S:
            self._key, self._since_key = now, np.eye(3)
            return Motion()
        turn, sink = _swing(key.panorama, panorama)
        step = self._step(key, now, turn, views.TOP_PIXELS_PER_REACH / reach)
        ahead, left = step or (0.0, 0.0)
        c, s = math.cos(turn), math.sin(turn)
        since_key = np.array([[c, -s, -ahead], [s, c, -left], [0, 0, 1]])
        transform, renew = since_key @ np.linalg.inv(self._since_key), time - key.time >= _KEY_EVERY_S
        self._key, self._since_key = (now, np.eye(3)) if renew else (key, since_key)
        return Motion(transform, sink * renew)

    def _step(self, key: _Key, now: _Key, turn: float, scale: float) -> Optional[Tuple[float, float]]:
        seconds = now.time - key.time
        most = min(math.ceil(_FASTEST * seconds * scale) + 2, _PATCH_ROWS.start)
        aside = min(math.ceil((0.1 + seconds) * scale), 30)
        turned = cv2.warpAffine(
            key.ground, cv2.getRotationMatrix2D(_FEET, math.degrees(turn), 1), key.ground.shape[::-1]
        )
        window = turned[
            _PATCH_ROWS.start - most :, _PATCH_COLUMNS.start - aside : _PATCH_COLUMNS.stop + aside
        ]
        patch = now.ground[_PATCH_ROWS, _PATCH_COLUMNS]
        likeness = cv2.matchTemplate(window, patch, cv2.TM_CCOEFF_NORMED)
        ahead, left = (most - np.arange(len(likeness))) / scale, (aside - np.arange(2 * aside + 1)) / scale
        # Paving repeats itself, so of two good matches the one nearer the last pace wins.
        surprise = np.abs(ahead - self._speed * seconds)[:, None] + np.abs(left)
        row, column = divmod(int((likeness - 0.4 * surprise).argmax()), len(left))
        if likeness[row, column] < _LEAST_LIKENESS or patch.std() < 0.5:
            return None
        if seconds >= _KEY_EVERY_S:
            self._speed += 0.5 * (ahead[row] / seconds - self._speed)
        return float(ahead[row]), float(left[column])


def _swing(before: np.ndarray, now: np.ndarray) -> Tuple[float, float]:
    """The turn in radians to the right, and the horizon's sink in rows of the level view."""
    likeness = cv2.matchTemplate(before, now[_SOUGHT], cv2.TM_CCOEFF_NORMED)
    turns = (np.arange(likeness.shape[1]) - _SOUGHT[1].start) * _STEP
    sinks = (_SOUGHT[0].start - np.arange(len(likeness))) * 2.0
    surprise = 0.3 * np.abs(turns) + 0.004 * np.abs(sinks)[:, None]
    row, column = divmod(int((likeness - surprise).argmax()), len(turns))
    return (
        (float(turns[column]), float(sinks[row])) if likeness[row, column] > _LEAST_LIKENESS else (0.0, 0.0)
    )
