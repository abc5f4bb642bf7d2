"""Tracks from the labels of KITTI's tracking benchmark: label_02/NNNN.txt beside calib/NNNN.txt."""

import math
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from edgekit.assist.calibration import camera_of, read_calibration
from edgekit.assist.observation import Camera
from edgekit.assist.ttc.readings import readings
from edgekit.config import read_text
from edgekit.data.tracks import Track
from edgekit.runtime.errors import InputError

REACH = 5.0  # metres: what passes a car leaves its camera's view at about this distance
_RATE, _SIZE = 10.0, (375, 1242)
_HEADER = "frame track_id type truncated occluded alpha x1 y1 x2 y2 h w l x y z rot_y"
_COLUMNS = _HEADER.split()
_ON_FOOT = ("pedestrian", "person", "person_sitting", "cyclist")


def label_files(path: Path) -> list[Path]:
    """The sequences at `path`: one label file, a folder of them, or the folder that holds label_02."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"{path} does not exist.")
    folder = path / "label_02" if (path / "label_02").is_dir() else path
    files = sorted(f for f in folder.iterdir() if f.suffix.lower() == ".txt" and not f.name.startswith("."))
    if not files:
        raise InputError(f"{path} holds no KITTI tracking labels (label_02/0000.txt and so on).")
    return files


def read_tracks(file: Path) -> list[Track]:
    """The distance is that of the nearest corner of each 3-D box."""
    objects: dict[int, dict[int, list[float]]] = defaultdict(dict)
    groups = {}
    for number, line in enumerate(read_text(file).splitlines(), 1):
        cells = re.split(r"\s*[;,\s]\s*", line.strip())
        if not any(cells) or cells[0].startswith("#") or cells[0].lower() == _COLUMNS[0]:
            continue
        frame, identity, *values = _numbers(cells, f"{file}, line {number}")
        if cells[2].lower() == "dontcare":
            continue
        if int(frame) in objects[int(identity)]:
            raise InputError(f"{file}, line {number}: track {identity:g} is in frame {frame:g} twice.")
        objects[int(identity)][int(frame)] = values
        groups[int(identity)] = "people" if cells[2].lower() in _ON_FOOT else "vehicles"
    if not objects:
        raise InputError(f"{file} holds no tracked object.")
    camera = _camera(file.absolute().parent.parent / "calib" / file.name)
    return [_track(groups[identity], objects[identity], camera) for identity in sorted(objects)]


def _numbers(cells: list[str], place: str) -> list[float]:
    """A row's values but for its type."""
    if len(cells) != len(_COLUMNS):
        raise InputError(
            f"{place} has {len(cells)} values, and a KITTI tracking label has {len(_COLUMNS)}: "
            f"{_HEADER}. Numbers take a decimal point, and a comment starts with #."
        )
    values = {}
    for name, cell in zip(_COLUMNS, cells, strict=True):
        if name != "type":
            plain = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", cell)
            if not plain or not math.isfinite(float(cell)):
                raise InputError(f"{place}: {name} is {cell!r}, which is not a number.")
            values[name] = float(cell)
    if not (values["frame"].is_integer() and values["track_id"].is_integer()):
        raise InputError(f"{place}: frame and track_id are whole numbers.")
    if values["x2"] < values["x1"] or values["y2"] < values["y1"]:
        raise InputError(f"{place}: the box ends before it starts. Its order is x1 y1 x2 y2.")
    if values["l"] <= 0 and cells[2].lower() != "dontcare":
        raise InputError(f"{place} has no 3-D box (l is {values['l']:g}), so its distance is not known.")
    return list(values.values())


def _track(group: str, rows: dict[int, list[float]], camera: Camera) -> Track:
    times, values = np.array(sorted(rows)) / _RATE, np.array([rows[frame] for frame in sorted(rows)])
    _, width, length, _, _, z, turn = values[:, 7:].T
    distance = z - (length * np.abs(np.sin(turn)) + width * np.abs(np.cos(turn))) / 2
    ahead = distance > 0.5
    seen = readings(camera, values[ahead, 3:7], distance[ahead])
    return Track(group, REACH, times[ahead], seen, np.stack([times, distance], axis=1))


def _camera(file: Path) -> Camera:
    if not file.is_file():
        raise InputError(f"{file} is missing. Each label_02/NNNN.txt needs its calib/NNNN.txt.")
    camera = camera_of(read_calibration(file, {}), _SIZE)
    if camera.assumed:
        raise InputError(f"{file} gives no camera. It needs the line that starts with P2.")
    return camera
