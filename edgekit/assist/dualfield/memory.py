"""Objects that the laser no longer meets.

A tilted beam rises as it nears the walker: a box a quarter as high as the laser has passed under it three
quarters of the reach away, and would read as clear from there on. So returns are kept, and moved as the
walker moves, until the laser or the camera shows that their object has gone.
"""

import numpy as np

from edgekit.assist.dualfield.descriptors import LOG_STEPS, log_colour
from edgekit.assist.dualfield.geometry import bearings, distances, in_picture, pixels_of
from edgekit.assist.dualfield.ground import DROP, MISSING, OBJECT, Beams

_CELL = 0.1  # metres; one return is kept in each
_BEHIND = -0.3
_UNSEEN_S = 8.0  # a return that the camera cannot confirm is kept so long
_UNLIKE = 0.4 * LOG_STEPS
# Where a return is looked for. What stands above the ground seems to pass faster, so the odometer overshoots.
_AROUND = np.array([(0, y, 0) for y in (0, -0.08, 0.08, -0.16, 0.16)] + [(0.2, 0, 0), (0.4, 0, 0)])[:, None]
_ON_FACE = (1, 1, 0.6)  # under the return, which may be at the very top of its object


class Memory:
    def __init__(self) -> None:
        self.points = np.zeros((0, 3))
        self._colours, self._times = np.zeros((0, 3), np.float32), np.zeros(0)

    def update(self, beams: Beams, image: np.ndarray, motion: np.ndarray, time: float) -> None:
        self.points[:, :2] = self.points[:, :2] @ motion[:2, :2].T + motion[:2, 2]
        if len(self.points):
            self._keep(self._still_there(beams, image, time))
        fresh = beams.points[(beams.labels == OBJECT) | (beams.labels == DROP)]
        colours, _ = _colours_at(fresh[None] * _ON_FACE, beams, image)
        self.points, self._colours = (
            np.concatenate([fresh, self.points]),
            np.concatenate([colours[0], self._colours]),
        )
        self._times = np.append(np.full(len(fresh), time), self._times)
        cells = np.floor(self.points[:, :2] / _CELL) @ (1e4, 1)
        self._keep(np.unique(cells, return_index=True)[1])

    def _still_there(self, beams: Beams, image: np.ndarray, time: float) -> np.ndarray:
        colours, visible = _colours_at(self.points * _ON_FACE + _AROUND, beams, image)
        checked = visible.all(axis=0) & np.isfinite(self._colours[:, 0])
        change = np.nan_to_num(np.abs(colours - self._colours)) @ np.array([1, 1, 0.5], np.float32)
        alike = change.min(axis=0) < _UNLIKE
        self._times[checked & alike] = time
        recent = np.abs(time - self._times) < _UNSEEN_S
        return np.asarray(
            recent & (alike | ~checked) & (self.points[:, 0] > _BEHIND) & ~self._seen_through(beams)
        )

    def _seen_through(self, beams: Beams) -> np.ndarray:
        """Whether a beam now passes the place no higher than the return lay, and goes on."""
        returned = beams.labels != MISSING
        if not returned.any():
            return np.zeros(len(self.points), bool)
        ends, places = beams.points[returned] - beams.origin, self.points - beams.origin
        length, fall = (
            np.interp(bearings(places), bearings(beams.aims[returned]), values, left=0, right=0)
            for values in (distances(ends), ends[:, 2] / np.maximum(distances(ends), 1e-6))
        )
        away = distances(places)
        return np.asarray((length > away + 0.4) & (fall * away < places[:, 2] + 0.01))

    def _keep(self, chosen: np.ndarray) -> None:
        self.points, self._colours, self._times = (
            self.points[chosen],
            self._colours[chosen],
            self._times[chosen],
        )


def _colours_at(places: np.ndarray, beams: Beams, image: np.ndarray) -> "tuple[np.ndarray, np.ndarray]":
    """For places [m, n, 3]: their colours, NaN outside the picture, and which are in it."""
    pixels = pixels_of(beams.camera, places.reshape(-1, 3)).reshape(*places.shape[:2], 2)
    visible = in_picture(beams.camera, pixels)
    if not visible.size:
        return np.zeros(places.shape, np.float32), visible
    pixels = (pixels * visible[..., None]).astype(np.intp)
    colours = log_colour(image[pixels[..., 1], pixels[..., 0]]).astype(np.float32)
    colours[~visible] = np.nan
    return colours, visible
