"""Where observations come from: a camera, a video, images, or a folder with images and range sensors."""

import functools
import logging
import math
import re
import time
from decimal import Decimal
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

import numpy as np

from edgekit.assist.calibration import camera_of, laser_of, read_calibration
from edgekit.assist.observation import Observation
from edgekit.assist.sensor_files import read_depth, read_points, read_scan
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import PathLike, read_text
from edgekit.runtime.images import find_files, read_image
from edgekit.runtime.sources import Source

log = logging.getLogger(__name__)

STILLS_RATE = 10.0

_IMAGES = ("images", "image", "rgb", "color", "image_2", "image_02")
_SENSORS = {  # the names of its folder, and the endings of its files
    "depth": (("depth", "depths"), (".png", ".tif", ".tiff", ".npy")),
    "scan": (("scans", "scan"), (".json", ".csv", ".tsv", ".txt")),
    "points": (("points", "velodyne"), (".npz", ".npy", ".bin")),
}
_CALIBRATIONS = ("calib.txt", "calibration.txt", "calib.json", "calibration.json")
_TRIED = 3  # files of each sensor, before its format is taken to be wrong


class Recording:
    """Observations in order. A file that cannot be read leaves None in its place, which is "unknown"."""

    def __init__(
        self,
        where: Any,
        calibration: Optional[PathLike] = None,
        camera: Optional[Mapping[str, Any]] = None,
        rate: Optional[float] = None,
    ) -> None:
        if rate is not None and not 0 < rate < math.inf:
            raise InputError(f"--rate must be above 0, not {rate:g}.")
        root = Path(str(where))
        parts = {path.name.lower(): path for path in root.iterdir()} if root.is_dir() else {}
        folders = {sensor: _part(parts, names) for sensor, (names, _) in _SENSORS.items()}
        images = _part(parts, _IMAGES)
        if images is None and any(folders.values()):
            raise InputError(f"{root} has range data, but no images/ folder beside it.")
        self.calibration = Path(calibration) if calibration else _part(parts, _CALIBRATIONS)
        self._values = read_calibration(self.calibration, camera or {})
        self._source = source = Source(images or where)
        self._files = sorted(source.files, key=_in_number_order)
        self.where, self.live = str(root) if images else source.where, source.live
        self.count = source.count or len(self._files) or None
        self._times = (
            _read_times(parts["times.txt"], len(self._files)) if "times.txt" in parts and not rate else []
        )
        usual = float(1 / np.median(np.diff(self._times))) if len(self._times) > 1 else source.rate
        self.rate: float = rate or usual or STILLS_RATE
        self._cameras: Dict[Tuple[int, int], Observation] = {}
        self._blank = self._calibrated(self._first_image())
        self._sensors = {sensor: self._paired(sensor, folder) for sensor, folder in folders.items() if folder}

    def __iter__(self) -> Iterator[Observation]:
        return self._stills() if self._files else self._video()

    def _video(self) -> Iterator[Observation]:
        start = time.monotonic()
        for number, frame in enumerate(self._source):
            now = time.monotonic() - start if self.live else number / self.rate
            yield self._calibrated(frame.pixels)._replace(time=now, image=frame.pixels, frame=number)
        if self.count and number + 1 < 0.9 * self.count:
            log.warning("%s ends after %d of its %d frames.", self.where, number + 1, self.count)

    def _stills(self) -> Iterator[Observation]:
        for number, path in enumerate(self._files):
            now = self._times[number] if self._times else number / self.rate
            image = _or_none(functools.partial(read_image, path))
            if image is None:
                yield self._blank._replace(time=now, frame=number)
                continue
            base = self._calibrated(image)
            ranges = {
                sensor: _or_none(functools.partial(self._read, sensor, files[path], base.camera.size))
                for sensor, files in self._sensors.items()
                if path in files
            }
            yield base._replace(time=now, image=image, frame=number, **ranges)

    def _first_image(self) -> np.ndarray:
        reads = [functools.partial(read_image, path) for path in self._files]
        return np.asarray(_first(reads) if reads else self._source.first)

    def _calibrated(self, image: np.ndarray) -> Observation:
        size = image.shape[0], image.shape[1]
        if size not in self._cameras:
            camera = camera_of(self._values, size)
            self._cameras[size] = Observation(0.0, None, camera, laser=laser_of(self._values, camera))
        return self._cameras[size]

    def _paired(self, sensor: str, folder: Path) -> Dict[Path, Path]:
        """Each image's file of this sensor: the one with its name."""
        endings = _SENSORS[sensor][1]
        by_stem = {path.relative_to(folder).with_suffix(""): path for path in find_files(folder, endings)}
        stems = {path: Path(self._source.name_of(path)).with_suffix("") for path in self._files}
        files = {path: by_stem[stem] for path, stem in stems.items() if stem in by_stem}
        if not files:
            raise InputError(
                f"{folder} has no file named like an image, such as {stems[self._files[0]]}{endings[0]}."
            )
        tried = list(files.values())[:_TRIED]
        _first([functools.partial(self._read, sensor, path, self._blank.camera.size) for path in tried])
        return files

    def _read(self, sensor: str, path: Path, size: Tuple[int, int]) -> Any:
        if sensor != "depth":
            return read_scan(path) if sensor == "scan" else read_points(path)
        depth = read_depth(path, self._values.get("depth_scale", 1000.0), self._values.get("max_depth"))
        if abs(depth.shape[1] * size[0] - depth.shape[0] * size[1]) >= 0.02 * depth.shape[0] * size[1]:
            raise InputError(
                f"{path} is {depth.shape[1]}x{depth.shape[0]} and its image is {size[1]}x{size[0]}, so they "
                "do not show the same view. Record depth aligned to the colour camera."
            )
        return depth


def _part(parts: Dict[str, Path], names: Tuple[str, ...]) -> Optional[Path]:
    return next((parts[name] for name in names if name in parts), None)


def _in_number_order(path: Path) -> List[Any]:
    """9.jpg comes before 10.jpg, and 3.25.jpg, which is named for its time, before 3.5.jpg."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", path.with_suffix("").as_posix())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)]


def _or_none(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except InputError as error:
        log.warning("%s", error)
        return None


def _first(reads: Sequence[Callable[[], Any]]) -> Any:
    """The first that can be read. If none can, the first one's error."""
    errors = []
    for read in reads:
        try:
            return read()
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _read_times(path: Path, count: int) -> List[float]:
    """Seconds since the first image, from one time for each."""
    lines = [line.partition("#")[0].strip() for line in read_text(path).splitlines()]
    try:
        times = np.array([float(line) for line in lines if line])
    except ValueError as error:
        raise InputError(f"{path} should hold one time in seconds on each line ({error}).") from None
    if len(times) != count or not (np.isfinite(times).all() and (np.diff(times) > 0).all()):
        raise InputError(f"{path} should hold {count} rising times, one for each image; it has {len(times)}.")
    if count > 1 and np.median(np.diff(times)) > 10:
        raise InputError(f"{path} has steps of {np.median(np.diff(times)):g}. Give its times in seconds.")
    return [float(value) for value in times - times[0]]
