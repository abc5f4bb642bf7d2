"""A pinhole camera over the ground plane z = 0. The world is in metres, with z up."""

from dataclasses import dataclass
from functools import cached_property
from math import cos, sin, tan

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Camera:
    size: tuple[int, int]  # height, width
    position: tuple[float, float, float]
    yaw: float = 0.0  # radians; 0 looks along +y, and positive turns toward +x
    pitch: float = 0.0  # positive looks down
    roll: float = 0.0
    fov: float = 1.2  # across the width

    @property
    def focal(self) -> float:
        """The focal length in pixels."""
        return self.size[1] / 2 / tan(self.fov / 2)

    @cached_property
    def axes(self) -> Floats:
        """The picture's right, down and forward directions in the world, one to a row."""
        level = cos(self.pitch)
        forward = np.array([sin(self.yaw) * level, cos(self.yaw) * level, -sin(self.pitch)])
        right = np.array([cos(self.yaw), -sin(self.yaw), 0.0])
        down = np.cross(forward, right)
        c, s = cos(self.roll), sin(self.roll)
        return np.array([c * right + s * down, c * down - s * right, forward], np.float32)

    def rays(self) -> Floats:
        """The ray through each pixel's centre, (3, H, W), scaled so that one step is one metre of depth."""
        v, u = ((np.arange(n, dtype=np.float32) - (n - 1) / 2) / self.focal for n in self.size)
        right, down, forward = self.axes[:, :, None, None]
        rays: Floats = right * u + (down * v[:, None] + forward)
        # Callers divide by the components.
        rays[rays == 0] = 1e-9
        return rays

    def project(self, points: Floats) -> tuple[Floats, Floats]:
        """The pixel (column, row) and the depth of each world point. Pixels mean nothing where depth <= 0."""
        local = (points - np.array(self.position, np.float32)) @ self.axes.T
        depth = local[:, 2]
        centre = (np.array(self.size[::-1], np.float32) - 1) / 2
        return local[:, :2] * self.focal / np.maximum(depth, 1e-6)[:, None] + centre, depth
