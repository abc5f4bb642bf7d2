"""The floor under the user, from depth alone: neither the camera's height nor its tilt need be known."""

import math
from typing import NamedTuple, Optional, Tuple

import numpy as np

from edgekit.assist.events import Unknown
from edgekit.assist.terrain.grid import Grid

_SAMPLES = 400
_FEWEST = 16
_NOISE = 0.008  # a poor stereo camera's error in height, per metre of depth
_LEAST_SUPPORT = 0.06
_RANGE = 6.0
_HEIGHTS = 0.25, 2.1  # from a small robot's camera to a tall person's glasses
_LANDINGS = 0.1, 4.0
_FLIGHT_S = 10.0  # how long the steps that are out of view may take
_STEEPEST = math.cos(math.radians(70))  # the camera's tilt; beyond it, a floor cannot be told from a wall
_SAME_HEIGHT = 0.1
_SAME_TILT = math.cos(math.radians(20))
_STEADY_TILT, _FIRM = math.cos(math.radians(4)), 0.6  # a sharper tilt needs that share of the near view
_EDGE_S = 15.0  # how long a near drop is borne in mind while the floor stays in view
_FOLLOWING = 0.3
_RELEARN_AFTER_S = 3.0
# Triples of places in the list of samples. They lean toward its end: the bottom of the view, at the feet.
_TRIPLES = 0.9999 * (1 - np.random.RandomState(0).rand(3, 64) ** 2)


class Plane(NamedTuple):
    down: np.ndarray  # the unit normal, in the camera frame
    height: float  # of the camera
    noise: float = 0.0  # the spread of heights about the plane, per metre of depth
    labelled: float = 0.0  # the share of it that the network takes for ground

    def axes(self) -> np.ndarray:
        """The level directions to the right and ahead, one to a row."""
        x, y, z = self.down.tolist()
        return np.array([[y, -x, 0.0], [-x * z, -y * z, 1 - z * z]]) / math.sqrt(1 - z * z)


class Ground:
    """Follows the floor between frames.

    At the edge of a platform the only floor in view is the one below. It must not become the ground, so a
    plane that is suddenly at another height or tilt is not believed, unless stairs lead to it.
    """

    def __init__(self) -> None:
        self.plane: Optional[Plane] = None
        self.in_view = False
        self.at_brink = False  # the floor left the view soon after a drop was near
        self.climb = 0  # on stairs: 1 if the floor in view is above the feet, -1 if below
        self.standing = 0.0  # the camera's height above the feet
        self._stairs = self._drop = -math.inf  # when each was last near
        self._confirmed = False  # the floor has been seen at the calibration's height
        self._seen = 0.0  # when the floor was last in view
        self._doubted: Optional[float] = None  # since when another floor has been in view

    def stairs_near(self, time: float) -> None:
        self._stairs = time

    def drop_near(self, time: float) -> None:
        if self.in_view:
            self._drop = time

    @property
    def _at_edge(self) -> bool:
        return self._seen - self._drop < _EDGE_S

    def update(self, grid: Grid, depth: np.ndarray, labelled: np.ndarray, time: float) -> Plane:
        known = self.plane or _mounted(grid)
        if known and time - self._stairs < _FLIGHT_S:
            found = fit_plane(grid, depth * labelled, labelled, known, _LANDINGS)
            self.plane = self._beyond_stairs(found, known)
            return self.plane
        if self.climb:
            self.climb, self._drop = 0, self._seen if self.climb < 0 else -math.inf
        if known and self.standing:
            known = known._replace(height=self.standing)
        found = fit_plane(grid, depth, labelled, known, _HEIGHTS)
        self.in_view = found is not None and (known is None or self._believes(found, known, time))
        self.at_brink = self._at_edge and not self.in_view
        if found and self.in_view:
            drift = found.height - self.standing
            self.standing += drift * (_FOLLOWING if abs(drift) < _SAME_HEIGHT else 1)
            self.plane, self._doubted, self._seen = found, None, time
            self._confirmed |= abs(found.height - (grid.camera.height or 0)) < _SAME_HEIGHT
        elif known:
            # Another floor still shows which way is down.
            level = found if found and found.down @ known.down > _SAME_TILT else known
            self.plane, self.standing = level._replace(height=known.height), known.height
        else:
            raise Unknown("no ground")
        return self.plane

    def _beyond_stairs(self, found: Optional[Plane], known: Plane) -> Plane:
        """A flight leaves the view before its last steps are taken. The floor's height tells of them."""
        self.in_view = self.at_brink = False
        if found is None or found.down @ known.down < _SAME_TILT:
            return known
        rise = self.standing - found.height
        self.climb = int(math.copysign(1, rise)) if abs(rise) > _SAME_HEIGHT else 0
        if not self.climb:
            self._stairs = self._drop = -math.inf
        return found

    def _believes(self, found: Plane, known: Plane, time: float) -> bool:
        same_tilt = self.plane is None or found.down @ known.down > _SAME_TILT
        if same_tilt and abs(found.height - known.height) < _SAME_HEIGHT:
            return True
        # The camera may have been moved. But a table is no floor, and nor is what lies below an edge.
        # And a camera that is worn at a known height stays there.
        beyond_edge = self._at_edge and found.height > known.height
        if found.labelled < 0.5 or beyond_edge or (self._confirmed and same_tilt):
            self._doubted = None
            return False
        self._doubted = time if self._doubted is None else self._doubted
        return time - self._doubted > _RELEARN_AFTER_S


def fit_plane(
    grid: Grid, depth: np.ndarray, labelled: np.ndarray, known: Optional[Plane], allowed: Tuple[float, float]
) -> Optional[Plane]:
    """RANSAC in inverse depth, where a plane is linear and a stereo camera's noise is even.

    Cells that the network `labelled` ground count for more, as do planes at the `known` height.
    """
    cells = np.arange(depth.size // 4, depth.size, (depth.size * 3 // 4 // _SAMPLES) | 1)
    z = depth.take(cells)
    cells = cells[(z > 0) & (z < _RANGE)]
    if len(cells) < _FEWEST:
        return None
    z, rays, labelled = depth.take(cells), grid.rays.take(cells, axis=1), labelled.take(cells)
    planes = _planes_through((rays * z).T[(_TRIPLES * len(cells)).astype(np.intp)])
    heights = 1 / np.maximum(np.sqrt((planes * planes).sum(axis=1)), 1e-6)
    fits = _fit((planes @ rays - 1 / z) * heights[:, None])
    # A plane that leans across a kerb takes in more cells than the true one, but fewer of those at the feet.
    trust = labelled + np.float32(0.3)
    weights = trust * (cells.astype(np.float32) / depth.size) ** 3
    votes = (
        fits
        @ weights
        * ((heights > allowed[0]) & (heights < allowed[1]) & (planes[:, 1] * heights > _STEEPEST))
    )
    if known:
        # A slope through a flight of steps also meets the feet. A head that nods sees a firmer plane.
        steady = (planes @ known.down.astype(np.float32)) * heights > _STEADY_TILT
        votes *= steady | (votes > _FIRM * weights.sum())
        votes *= 1 + 4 * _fit((heights - known.height) * (_NOISE / _SAME_HEIGHT))
    best = int(votes.argmax())
    # Any level cut through two walls is a plane too, but few cells lie on it.
    if not votes[best] or fits[best] @ trust < _LEAST_SUPPORT * len(cells):
        return None
    return _refined(rays, 1 / z, fits[best], weights, labelled)


def _fit(errors: np.ndarray) -> np.ndarray:
    """From 1 on the plane to 0 well off it, for errors in height per metre of depth."""
    return np.asarray(np.maximum(0, 1 - (errors * (0.5 / _NOISE)) ** 2) ** 2)


def _planes_through(triples: np.ndarray) -> np.ndarray:
    """For corners [3, n, 3], each p for which p . point = 1."""
    a, b = triples[1] - triples[0], triples[2] - triples[0]
    normals = a[:, [1, 2, 0]] * b[:, [2, 0, 1]] - a[:, [2, 0, 1]] * b[:, [1, 2, 0]]
    offsets = (normals * triples[0]).sum(axis=1, keepdims=True)
    return np.asarray(normals / np.where(np.abs(offsets) > 1e-6, offsets, np.float32(np.inf)))


def _refined(
    rays: np.ndarray, inverse: np.ndarray, fits: np.ndarray, weights: np.ndarray, labelled: np.ndarray
) -> Optional[Plane]:
    rays = rays.astype(np.float64)
    for _ in range(3):
        weighted = rays * (fits * weights)
        plane = np.linalg.solve(weighted @ rays.T + 1e-9 * np.eye(3), weighted @ inverse)
        height = 1 / max(math.sqrt(plane @ plane), 1e-6)
        errors = (plane @ rays - inverse) * height
        fits = _fit(errors)
    inside = fits > 0
    count = np.count_nonzero(inside)
    if count < _FEWEST or plane[1] * height < _STEEPEST:
        return None
    noise = math.sqrt((errors * errors) @ inside / count)
    return Plane(plane * height, height, noise, np.count_nonzero(inside & labelled) / count)


def _mounted(grid: Grid) -> Optional[Plane]:
    camera = grid.camera
    return Plane(-camera.axes()[:, 2], camera.height) if camera.height else None
