"""What the sensors give at one moment, and how they are mounted. Metres, seconds and radians.

Three frames of reference:
  camera  x right, y down, z forward along the lens
  laser   x forward, y left, z up, as in ROS; a scan lies in its x-y plane
  body    x forward, y left, z up, level, with its origin on the ground under the camera
"""

import math
from typing import Any, NamedTuple, Optional, Tuple

import numpy as np

USUAL_FOV = math.radians(70)  # across the width: a webcam's, a phone's or a RealSense's


class Camera(NamedTuple):
    """A pinhole camera. The mounting is None where it is not known."""

    size: Tuple[int, int]  # the image's height and width
    fx: float
    fy: float
    cx: float
    cy: float
    height: Optional[float] = None  # above the ground
    pitch: Optional[float] = None  # positive looks down
    roll: float = 0.0  # positive turns the picture's right side down
    assumed: bool = False  # no focal length was given, so `USUAL_FOV` stands in

    @staticmethod
    def from_fov(size: Tuple[int, int], fov: Optional[float] = None, **mounting: Any) -> "Camera":
        rows, columns = size
        focal = columns / 2 / math.tan((fov or USUAL_FOV) / 2)
        camera = Camera((rows, columns), focal, focal, (columns - 1) / 2, (rows - 1) / 2, assumed=not fov)
        return camera._replace(**mounting)

    def resized(self, size: Tuple[int, int]) -> "Camera":
        """The same camera, for the image stretched to `size`."""
        down, across = size[0] / self.size[0], size[1] / self.size[1]
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        return self._replace(size=(size[0], size[1]), fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy)

    def axes(self) -> np.ndarray:
        """The camera's right, down and forward in the body frame, one to a row. An unknown pitch is level."""
        pitch, c, s = self.pitch or 0.0, math.cos(self.roll), math.sin(self.roll)
        right = np.array([0.0, -1.0, 0.0])
        down = np.array([-math.sin(pitch), 0.0, -math.cos(pitch)])
        forward = np.array([math.cos(pitch), 0.0, -math.sin(pitch)])
        return np.array([c * right + s * down, c * down - s * right, forward])

    def rays(self, columns: Any, rows: Any) -> np.ndarray:
        """[..., 3]: each pixel's ray in the body frame, scaled so that one step is one metre of depth."""
        x, y = np.broadcast_arrays(
            (np.asarray(columns) - self.cx) / self.fx, (np.asarray(rows) - self.cy) / self.fy
        )
        return np.asarray(np.stack([x, y, np.ones_like(x)], axis=-1) @ self.axes())

    def bearing(self, columns: Any, rows: Any) -> np.ndarray:
        """Each pixel's direction as events give it: degrees to the right of straight ahead."""
        rays = self.rays(columns, rows)
        return np.asarray(np.degrees(np.arctan2(-rays[..., 1], rays[..., 0])))

    def lens(self) -> np.ndarray:
        """The 3x3 matrix from the camera frame to homogeneous pixels."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def project(self, points: np.ndarray) -> np.ndarray:
        """[n, 2] columns and rows of points in the camera frame. They mean nothing where z <= 0."""
        slopes = points[:, :2] / np.maximum(points[:, 2:], 1e-6)
        return np.asarray(slopes * (self.fx, self.fy) + (self.cx, self.cy))


class Scan(NamedTuple):
    """A 2-D laser scan. As in a ROS LaserScan, a range that is not finite and above 0 is no reading."""

    angles: np.ndarray  # [n] from the laser's x axis, positive to the left
    ranges: np.ndarray  # [n]


class Observation(NamedTuple):
    time: float
    image: Optional[np.ndarray]  # BGR uint8; None only where every prediction is fed in
    camera: Camera
    depth: Optional[np.ndarray] = None  # float32 metres along the lens, of the image's view; 0 is no reading
    scan: Optional[Scan] = None
    points: Optional[np.ndarray] = None  # float32 [n, 3] in the laser frame
    laser: Optional[np.ndarray] = None  # [3, 4]: from the laser frame to the camera frame
    frame: Optional[int] = None  # its number in the source


def mounted_laser(
    camera: Camera, height: float, pitch: float, forward: float = 0, left: float = 0
) -> np.ndarray:
    """`Observation.laser` for a scanner at that place in the body frame, tilted down by `pitch`."""
    c, s = math.cos(pitch), math.sin(pitch)
    to_body = np.array([[c, 0, s, forward], [0, 1, 0, left], [-s, 0, c, height - (camera.height or 0.0)]])
    return np.asarray(camera.axes() @ to_body)
