"""One tilted scan from whichever range sensor an observation has."""

import math
from typing import NamedTuple, Optional

import numpy as np

from edgekit.assist.dualfield.cutting import cut_depth, cut_points
from edgekit.assist.dualfield.geometry import in_picture, mounted, to_body
from edgekit.assist.events import Unknown
from edgekit.assist.observation import Camera, Observation, Scan, mounted_laser
from edgekit.assist.terrain.grid import Grid
from edgekit.assist.terrain.ground import Ground
from edgekit.runtime.errors import InputError

SENSORS = ("scan", "depth", "points")
REACHES = (1.5, 15.0)
# A cloud is searched for its floor as a small depth image that looks mostly down.
_FLOOR_CAMERA = Camera((48, 64), 32.0, 40.0, 31.5, 0.0)


class Mounted(NamedTuple):
    scan: Scan
    laser: np.ndarray
    camera: Camera  # with its height and pitch
    reach: float  # metres ahead at which the laser's plane meets the ground


class Scanner:
    def __init__(self, reach: Optional[float]) -> None:
        self._reach, self._floor = reach, Ground()
        self._grid: Optional[Grid] = None

    def read(self, observation: Observation, sensor: str) -> Mounted:
        if sensor == "scan" and observation.scan is not None:
            if self._reach is not None:
                raise InputError(
                    "A real scan's reach follows from laser_pitch, so leave the setting reach out."
                )
            return _real(observation.scan, observation)
        if sensor == "depth" and observation.depth is not None:
            return self._from_depth(observation.depth, observation)
        if observation.points is None or observation.laser is None:
            raise InputError(
                "Points need the lidar's place: give laser_to_camera or Tr_velo_to_cam in calib.txt."
            )
        return self._from_points(observation.points, observation.laser, observation)

    def _from_depth(self, depth: np.ndarray, observation: Observation) -> Mounted:
        camera = observation.camera
        if self._grid is None or self._grid.source != camera:
            self._grid = Grid(camera)
        if not _is_mounted(camera):
            camera = self._on_floor(observation, self._grid, self._grid.sample(depth))
        laser, reach = self._aimed(camera, np.zeros(3))
        return Mounted(cut_depth(depth, self._grid, laser), laser, camera, reach)

    def _from_points(self, points: np.ndarray, lidar: np.ndarray, observation: Observation) -> Mounted:
        camera = observation.camera
        points = points @ lidar[:, :3].T.astype(np.float32) + lidar[:, 3].astype(np.float32)
        points = points[points[:, 2] > 0]
        if not _is_mounted(camera):
            pixels = np.rint(_FLOOR_CAMERA.project(points))
            inside = in_picture(_FLOOR_CAMERA, pixels)
            columns, rows = pixels[inside].astype(int).T
            # Each pixel's depth is that of the level ground through its point, along the pixel's own ray.
            depth = np.zeros(_FLOOR_CAMERA.size, np.float32)
            depth[rows, columns] = points[inside, 1] * _FLOOR_CAMERA.fy / np.maximum(rows, 1)
            camera = self._on_floor(observation, Grid(_FLOOR_CAMERA._replace(height=camera.height)), depth)
        laser, reach = self._aimed(camera, lidar[:, 3])
        return Mounted(cut_points(points, laser), laser, camera, reach)

    def _on_floor(self, observation: Observation, grid: Grid, depth: np.ndarray) -> Camera:
        plane = self._floor.update(grid, depth, np.ones(depth.shape, bool), observation.time)
        return mounted(observation.camera, plane.down, plane.height)

    def _aimed(self, camera: Camera, origin: np.ndarray) -> "tuple[np.ndarray, float]":
        """A laser at `origin` in the camera frame, tilted to meet the ground at the reach."""
        if self._reach is None:
            height = camera.height or 0.0
            lowest = (camera.pitch or 0.0) + math.atan((camera.size[0] - camera.cy) / camera.fy)
            if lowest * REACHES[1] < 1.5 * height:
                raise Unknown("no ground")
            # The camera must see enough ground short of the laser's line to learn from.
            self._reach = max(min(max(4 * height, 2.5), 4.0), 1.5 * height / math.tan(min(lowest, 1.5)))
        forward, left, up = to_body(camera, origin).tolist()
        return mounted_laser(camera, up, math.atan2(up, self._reach - forward), forward, left), self._reach


def _is_mounted(camera: Camera) -> bool:
    return bool(camera.height) and camera.pitch is not None


def _real(scan: Scan, observation: Observation) -> Mounted:
    camera, laser = observation.camera, observation.laser
    if not _is_mounted(camera) or laser is None:
        raise InputError(
            "A laser scan needs the mounting. Give height, pitch, laser_height and laser_pitch in calib.txt "
            "or with --camera."
        )
    if np.ndim(scan.ranges) != 1 or np.shape(scan.angles) != np.shape(scan.ranges):
        raise InputError(
            f"A scan has one angle a range, not {np.shape(scan.angles)} for {np.shape(scan.ranges)}."
        )
    normal = laser[:, 2] @ camera.axes()
    reach = float(normal @ to_body(camera, laser[:, 3]) / normal[0]) if abs(normal[0]) > 1e-6 else math.inf
    if not REACHES[0] <= reach <= REACHES[1]:
        meets = f"meets it {reach:.1f} m ahead" if 0 < reach < 1e3 else "never meets it"
        raise InputError(
            f"The laser must be tilted down to meet the ground {REACHES[0]:g} to {REACHES[1]:g} m ahead, "
            f"but as calibrated it {meets}. "
            "Check laser_height and laser_pitch (degrees, positive looks down)."
        )
    return Mounted(Scan(np.asarray(scan.angles, float), np.asarray(scan.ranges, float)), laser, camera, reach)
