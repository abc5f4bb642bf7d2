"""The checks that every observation passes before an aid may call anything clear."""

from typing import List, NamedTuple, Optional, Sequence

import cv2
import numpy as np

from edgekit.assist.events import Unknown
from edgekit.assist.observation import Observation
from edgekit.runtime.errors import InputError

_THUMBNAIL = 96, 72
_FEWEST_POINTS = 50


class Safety(NamedTuple):
    dark_level: float = 24.0  # a frame is dark if 95% of it is below this, of 255
    least_detail: float = 1.0  # it is covered if its parts differ from their surroundings by less
    frozen_after: float = 1.0  # seconds for which an image or a range sensor may repeat itself exactly
    stall_after: float = 0.5  # seconds without a result from a live source
    least_depth: float = 0.1  # the share of a depth image, or of a scan, that must hold readings


LIMITS = {"dark_level": (0, 255), "stall_after": (0.01, 60), "least_depth": (0, 1)}


class Guard:
    def __init__(self, safety: Safety) -> None:
        self._safety = safety
        self._image, self._ranges = _Repeats(), _Repeats()
        self._met: List[str] = []

    def check(self, observation: Observation, sensors: Sequence[str], optional: Sequence[str]) -> None:
        """Raise Unknown unless the image is usable, and so is one of `sensors` if any is named."""
        if observation.image is not None:
            self._check_image(observation.image, observation.time)
        if not sensors:  # an aid that can do without one must not carry on, unsaid, when it fails
            self._met = self._met or [name for name in optional if getattr(observation, name) is not None]
            sensors = self._met
        if sensors:
            readings = (self._readings(observation, sensor) for sensor in sensors)
            usable = next((sample for sample in readings if sample is not None), None)
            if usable is None:
                scanned = "scan" in sensors and observation.scan is not None
                raise Unknown("no scan" if scanned else "no depth")
            if self._ranges.seconds(usable, observation.time) > self._safety.frozen_after:
                raise Unknown("frozen depth")

    def _check_image(self, image: np.ndarray, time: float) -> None:
        sample = cv2.resize(image, _THUMBNAIL, interpolation=cv2.INTER_NEAREST)
        repeated = self._image.seconds(sample, time)
        gray = cv2.cvtColor(sample, cv2.COLOR_BGR2GRAY) if sample.ndim == 3 else sample
        if np.count_nonzero(gray >= self._safety.dark_level) < 0.05 * gray.size:
            raise Unknown("dark frame")
        # Averaging removes the sensor's noise, and the comparison removes a covered lens's smooth glow.
        parts = cv2.resize(gray.astype(np.float32), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        detail = np.abs(parts - cv2.blur(parts, (3, 3)))[1:-1, 1:-1]
        if np.count_nonzero(detail >= 2 * self._safety.least_detail) < 0.02 * detail.size:
            raise Unknown("covered lens")
        if repeated > self._safety.frozen_after:
            raise Unknown("frozen frame")

    def _readings(self, observation: Observation, sensor: str) -> Optional[np.ndarray]:
        """A sample of the sensor's values, or None if too few are readings."""
        data = getattr(observation, sensor)
        if data is None:
            return None
        if sensor == "points":
            if observation.laser is None:  # they would be passed over, and yet count as depth
                raise InputError(
                    "Points need the lidar's place: give laser_to_camera or Tr_velo_to_cam in calib.txt."
                )
            return np.asarray(data[::16]) if len(data) >= _FEWEST_POINTS else None
        sample = np.asarray(data.ranges if sensor == "scan" else data[::8, ::8])
        good = np.count_nonzero(sample[np.isfinite(sample)] > 0)
        return sample if good > self._safety.least_depth * sample.size else None


class _Repeats:
    """A real sensor's noise never gives the same values twice."""

    def __init__(self) -> None:
        self._content, self._since = b"", 0.0

    def seconds(self, sample: np.ndarray, time: float) -> float:
        content = sample.tobytes()
        if content != self._content:
            self._content, self._since = content, time
        return time - self._since
