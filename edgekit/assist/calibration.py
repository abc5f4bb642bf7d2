"""Calibration files: the camera's lens and mounting, and where the laser is. Angles in them are degrees."""

import json
import math
import re
from pathlib import Path
from typing import Any, Dict, List, Mapping, Optional, Tuple

import numpy as np

from edgekit.assist.observation import Camera, mounted_laser
from edgekit.assist.settings import nearest
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import read_text

_PIXELS, _LENS, _ANGLE = ("pixels", 0, 1e5), ("pixels", 20, 1e5), ("degrees", -90, 90)
_HEIGHT, _OFFSET = ("metres", 0.01, 5), ("metres", -5, 5)
_NUMBERS = {
    **dict.fromkeys(["focal", "fx", "fy", "image_width", "image_height"], _LENS),
    **dict.fromkeys(["cx", "cy"], _PIXELS),
    **dict.fromkeys(["pitch", "roll", "laser_pitch"], _ANGLE),
    **dict.fromkeys(["height", "laser_height"], _HEIGHT),
    **dict.fromkeys(["laser_forward", "laser_left"], _OFFSET),
    "fov": ("degrees", 5, 170),
    "depth_scale": ("units a metre", 1e-3, 1e6),
    "max_depth": ("metres", 0.1, 1000),
}
_MATRICES = {"laser_to_camera": 12, "p2": 12, "r0_rect": 9, "tr_velo_to_cam": 12}
_KITTI_TRACKING = {"r_rect": "r0_rect", "tr_velo_cam": "tr_velo_to_cam"}
_KITTI_UNUSED = ("p0", "p1", "p3", "tr_imu_to_velo", "tr_imu_velo")
_LINE = re.compile(r"(\w[\w-]*)\s*[:=,;]?(.*)")

Values = Dict[str, Any]


def read_calibration(path: Optional[Path], changes: Mapping[str, Any]) -> Values:
    """The checked values of a file, with `changes` in place of its own."""
    values = _checked(_entries(path), str(path)) if path else {}
    changed = _checked(list(changes.items()), "--camera")
    if changed.keys() & {"fov", "focal"}:
        values = {key: value for key, value in values.items() if key not in ("fov", "focal", "fx", "fy")}
    values.update(changed)
    if any(key.startswith("laser_") and key in _NUMBERS for key in values):
        missing = [key for key in ("height", "pitch", "laser_height", "laser_pitch") if key not in values]
        if missing:
            raise InputError(f"To place the laser, the calibration also needs {', '.join(missing)}.")
    return values


def camera_of(values: Values, size: Tuple[int, int]) -> Camera:
    """The camera for frames of this height and width."""
    width = values.get("image_width") or size[1] * values.get("image_height", size[0]) / size[0]
    stated = round(values.get("image_height", size[0] * width / size[1])), round(width)
    lens = dict(zip(("fx", "cx", "fy", "cy"), values["p2"][[0, 2, 5, 6]].tolist())) if "p2" in values else {}
    camera = Camera.from_fov(stated, math.radians(values.get("fov", 0)))
    focal = values.get("focal") or values.get("fx") or values.get("fy") or ("fov" in values and camera.fx)
    lens.update({"fx": focal, "fy": focal} if focal else {})
    lens.update({key: values[key] for key in ("fx", "fy", "cx", "cy", "height") if key in values})
    lens.update({key: math.radians(values[key]) for key in ("pitch", "roll") if key in values})
    camera = camera._replace(assumed="fx" not in lens, **lens)
    if not (0.3 < camera.cx / stated[1] < 0.7 and 0.3 < camera.cy / stated[0] < 0.7):
        raise InputError(
            f"The calibration puts the centre of a {stated[1]}x{stated[0]} image at {camera.cx:g}, "
            f"{camera.cy:g}. If it was made for another size, give that as image_width and image_height."
        )
    return camera.resized(size)


def laser_of(values: Values, camera: Camera) -> Optional[np.ndarray]:
    if "laser_to_camera" in values:
        return np.asarray(values["laser_to_camera"].reshape(3, 4))
    if "laser_height" in values:
        offsets = values.get("laser_forward", 0.0), values.get("laser_left", 0.0)
        return mounted_laser(camera, values["laser_height"], math.radians(values["laser_pitch"]), *offsets)
    if "tr_velo_to_cam" not in values:
        return None
    laser = values.get("r0_rect", np.eye(3)).reshape(3, 3) @ values["tr_velo_to_cam"].reshape(3, 4)
    if "p2" in values:  # its last column is the colour camera's offset from the reference camera
        projection = values["p2"].reshape(3, 4)
        laser[:, 3] += np.linalg.solve(projection[:, :3], projection[:, 3])
    return np.asarray(laser)


def _entries(path: Path) -> List[Tuple[str, Any]]:
    text = read_text(path)
    if path.suffix.lower() == ".json":
        try:
            return list(json.loads(text).items())
        except (ValueError, AttributeError) as error:
            raise InputError(f"{path} is not a JSON object of keys and numbers ({error}).") from None
    entries = []
    for number, line in enumerate(text.splitlines(), 1):
        content = line.partition("#")[0].strip()
        found = _LINE.match(content)
        if found:
            entries.append((found.group(1), found.group(2)))
        elif content:
            raise InputError(f"{path}, line {number}: write `key: value`, not {content!r}.")
    if not entries:
        raise InputError(f"{path} is empty. Write lines such as `fov: 70`.")
    return entries


def _checked(entries: List[Tuple[str, Any]], origin: str) -> Values:
    values: Values = {}
    for given, value in entries:
        key = given.lower().replace("-", "_")
        key = _KITTI_TRACKING.get(key, key)
        if key in _KITTI_UNUSED:
            continue
        if key not in _NUMBERS and key not in _MATRICES:
            raise InputError(f"{origin}: unknown key {given!r}. {nearest(key, [*_NUMBERS, *_MATRICES])}")
        if key in values:
            raise InputError(f"{origin}: {given} is given twice. Keep one.")
        values[key] = _numbers(key, str(value).strip(), origin)
    return values


def _numbers(key: str, text: str, origin: str) -> Any:
    try:
        numbers = np.array([float(word) for word in re.findall(r"[^\s,;\[\]]+", text)])
    except ValueError:
        numbers = np.zeros(0)
    if key in _MATRICES:
        whole = len(numbers) == _MATRICES[key] and np.isfinite(numbers).all()
        if not whole or np.linalg.matrix_rank(numbers.reshape(3, -1)[:, :3]) < 3:
            raise InputError(
                f"{origin}: {key} is a matrix of {_MATRICES[key]} numbers, row by row on a line."
            )
        return numbers
    unit, least, most = _NUMBERS[key]
    if len(numbers) != 1 or not least <= numbers[0] <= most:
        raise InputError(
            f"{origin}: {key} is one number, in {unit}, from {least:g} to {most:g}; not {text!r}."
        )
    return float(numbers[0])
