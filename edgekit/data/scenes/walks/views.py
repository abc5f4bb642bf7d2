"""A camera worn on a walk, and what it senses at one moment. Nothing is rendered until it is asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import atan2, pi, sin

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edgekit.data.scenes.camera import Camera, Floats
from edgekit.data.scenes.walks import geometry
from edgekit.data.scenes.walks.courses import Course
from edgekit.data.scenes.walks.paint import paint
from edgekit.data.scenes.walks.sensor import Noise
from edgekit.data.scenes.walks.world import TREAD, Walkway

_STEP = 0.65  # metres


@dataclass(frozen=True)
class Rig:
    """The sensors and how they are worn. Angles are in radians."""

    size: tuple[int, int] = (120, 160)  # height, width
    fov: float = 1.2
    height: float = 1.4
    pitch: float = 0.35  # positive looks down
    rate: float = 5.0  # frames a second
    sway: float = 0.015  # how far the gait rocks the camera; it bobs by as many metres
    noise: Noise | None = field(default_factory=Noise)
    laser_pitch: float = 0.45  # below the horizon, like `pitch`
    laser_fov: float = 2 * pi / 3
    laser_beams: int = 480

    @cached_property
    def laser_angles(self) -> Floats:
        """From right to left, as in a ROS LaserScan."""
        return np.linspace(-self.laser_fov / 2, self.laser_fov / 2, self.laser_beams, dtype=np.float32)

    def camera(self, way: Walkway, x: float, y: float, heading: float, walked: float) -> Camera:
        """Where the camera is when its wearer has `walked` so many metres."""
        phase = 2 * pi * walked / _STEP
        # A body glides over steps that the feet take one by one.
        floor = sum(s.rise * min(max((y - s.y) / TREAD + 0.5, 0), s.steps) for s in way.stairs)
        step, stride = self.sway * sin(phase), self.sway * sin(phase / 2)
        position = (x, y, floor + self.height + step)
        return Camera(self.size, position, heading + stride, self.pitch + step, stride, self.fov)


@dataclass(frozen=True)
class View:
    """`image`, `depth`, `mask` and `ranges` carry the rig's noise; `truth` and `laser_truth` are exact."""

    way: Walkway
    rig: Rig
    camera: Camera
    time: float
    seed: int

    @cached_property
    def truth(self) -> geometry.Hits:
        return geometry.cast(self.way, self.camera, self.time)

    @cached_property
    def laser_truth(self) -> geometry.Hits:
        tilt = self.rig.laser_pitch - self.rig.pitch
        return geometry.scan(self.way, self.camera, self.rig.laser_angles, tilt, self.time)

    @cached_property
    def image(self) -> NDArray[np.uint8]:
        return paint(self.way, self.camera, self.truth, self._rng(0), self.time)

    @cached_property
    def depth(self) -> Floats:
        """Metres along the optical axis, and 0 where there is no reading."""
        if self.rig.noise:
            return self.rig.noise.on_depth(self.truth, self._rng(1))
        return np.nan_to_num(self.truth.depth, posinf=0)

    @cached_property
    def mask(self) -> NDArray[np.uint8]:
        return self.rig.noise.on_mask(self.truth, self._rng(2)) if self.rig.noise else self.truth.mask

    @cached_property
    def ranges(self) -> Floats:
        """Metres at `rig.laser_angles`, infinite where no beam returns."""
        noise = self.rig.noise
        return noise.on_scan(self.laser_truth, self._rng(3)) if noise else self.laser_truth.depth

    def _rng(self, sensor: int) -> Generator:
        # A stream for each sensor, so that asking for one does not change another.
        return np.random.default_rng([self.seed, round(self.time * 1000), sensor])


def stroll(course: Course, rig: Rig, speed: float = 1.1) -> Iterator[View]:
    """The views along the course's free route, with nobody steering: a walk to record or to score on."""
    y = 0.0
    for frame in range(round(3 * course.length / speed * rig.rate)):
        if y >= course.length:
            return
        time = frame / rig.rate
        heading = atan2(course.route_x(y + 1) - course.route_x(y - 1), 2)
        x = float(np.mean([course.route_x(y + offset) for offset in (-0.4, 0, 0.4)]))
        yield View(course.way, rig, rig.camera(course.way, x, y, heading, speed * time), time, course.seed)
        y += speed / rig.rate * float(np.cos(heading))
