"""One frame on the grid: what the network takes each cell for, and how high it lies above the floor.

The network and the depth sensor must both find a cell walkable. Depth overrules the network in one case: what
lies flat on the floor is no wall, person or car.
"""

import cv2
import numpy as np

from edgekit.assist.terrain.grid import Grid
from edgekit.assist.terrain.ground import Plane

# What the network takes a cell for. Those from UPRIGHT on cannot lie flat.
GROUND, ROAD, STAIRS, WATER, OTHER, UPRIGHT, PERSON, VEHICLE = range(8)

_RAMP = 0.12  # the steepest slope that is still ground
_RAMPS_WITHIN = 5.0  # metres; farther off, depth is too noisy to tell a ramp from a wall
_WARP = 0.03  # metres by which a stereo camera bends the floor at the sides of its view
_HORIZON = 12.0
_NEIGHBOURS = 25, 9  # columns and rows
_STRIDE = 0.025  # radians between the two cells whose heights make a step


class Survey:
    """`step` is the lowest rise or drop, in metres, that is a hazard."""

    def __init__(self, grid: Grid, plane: Plane, depth: np.ndarray, kinds: np.ndarray, step: float) -> None:
        self.grid, self.plane, self.depth, self.kinds = grid, plane, depth, kinds
        self._axes = plane.axes()
        down, self.forward = grid.along(plane.down), grid.along(self._axes[1])
        self.seen = depth > 0
        self.heights = plane.height - depth * down
        self.floor = plane.height / np.maximum(down, np.float32(1e-3))  # the depth at which rays meet it
        self.nearest = float(self.floor[-1, grid.shape[1] // 2] * self.forward[-1, grid.shape[1] // 2])
        self.uneven = self._uneven(step)
        self.flat = self.seen & ~self.uneven

    def points(self, cells: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """[n, 2] metres to the right and ahead, for flat indices into the grid."""
        return np.asarray((self._axes @ (self.grid.rays.take(cells, axis=1) * depths.take(cells))).T)

    def traversable(self) -> np.ndarray:
        """The cells that show walkable ground. One without depth is as flat as most of its neighbours."""
        uneven = self._with_feet()
        around = cv2.blur(self.seen.astype(np.float32) - 2 * uneven, _NEIGHBOURS)
        flat = np.where(self.seen, ~uneven, (around > 0) & (self.floor < _HORIZON))
        return np.asarray(flat & ((self.kinds <= ROAD) | (self.kinds >= UPRIGHT)))

    def obstacles(self, within: float) -> np.ndarray:
        """The cells nearer than `within` that are neither walkable nor stairs, water, people or vehicles."""
        named = np.isin(self.kinds, (STAIRS, WATER, PERSON, VEHICLE))
        return np.asarray(self.seen & (self.depth < within) & ~named & ~self.traversable())

    def _with_feet(self) -> np.ndarray:
        """The uneven cells, and under them the foot of a wall or a cone, which is too low to be one."""
        ahead, uneven = self.depth * self.forward, self.uneven.copy()
        rise = self.heights[:-1] - self.heights[1:]
        upright = self.seen[1:] & (self.heights[1:] > 0) & (rise > _RAMP * np.abs(ahead[:-1] - ahead[1:]))
        for row, climbs in enumerate(upright):
            uneven[row + 1] |= uneven[row] & climbs
        return uneven

    def _uneven(self, step: float) -> np.ndarray:
        """Off the plane by more than the sensor's noise, and not by way of a gentle ramp."""
        noise = self.depth * min(0.03, max(0.006, 3.5 * self.plane.noise)) + _WARP * self.grid.outward
        excess = np.abs(self.heights) - noise - step
        ahead = self.depth * self.forward
        steep = (excess > _RAMP * (ahead - self.nearest)) | (ahead > _RAMPS_WITHIN)
        rows = max(1, round(_STRIDE * self.grid.camera.fy))
        far, near = slice(None, -rows), slice(rows, None)
        rise = np.abs(self.heights[far] - self.heights[near]) - _RAMP * np.abs(ahead[far] - ahead[near])
        both = self.seen[far] & self.seen[near]
        steps = both & (rise > 0.5 * (step + noise[far])) & (excess[far] > 0)
        # What lies off the plane beyond a step was not reached by a ramp.
        steep[far] |= np.logical_or.accumulate(steps[::-1], axis=0)[::-1] | ~both
        uneven = steep & (excess > 0)
        # A kerb is a step from the cell before it, even if the plane has come to lean across it.
        from_floor = both & (excess[near] <= 0) & (ahead[far] < _RAMPS_WITHIN)
        uneven[far] |= from_floor & (rise > step + 0.5 * noise[far])
        return np.asarray(self.seen & uneven)
