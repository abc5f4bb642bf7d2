"""One frame's depth image, laser scan or point cloud, from its file."""

import json
import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, List, Optional

import cv2
import numpy as np

from edgekit.assist.observation import Scan
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import read_text

_SATURATED = 65535


def read_depth(path: Path, scale: float = 1000.0, most: Optional[float] = None) -> np.ndarray:
    """Metres, from 16-bit integers with `scale` units to a metre, or from floats in metres."""
    stored: Any = (
        _array(path) if path.suffix.lower() == ".npy" else cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    )
    if stored is None:
        raise InputError(f"{path} is damaged or is not an image.")
    if stored.ndim != 2 or not (stored.dtype == np.uint16 or stored.dtype.kind == "f"):
        raise InputError(
            f"{path} holds {stored.dtype} {list(stored.shape)}. Depth is one channel of 16-bit millimetres, "
            "or of float metres: a picture of depth has no scale."
        )
    if stored.dtype == np.uint16:
        limit = min(_SATURATED - 1, (most or math.inf) * scale)
        readings = cv2.threshold(stored, limit, 0, cv2.THRESH_TOZERO_INV)[1]
        return np.asarray(np.multiply(readings, np.float32(1 / scale), dtype=np.float32))
    with np.errstate(invalid="ignore"):
        return np.where((stored > 0) & (stored <= (most or 1e6)), stored, 0).astype(np.float32)


def read_points(path: Path) -> np.ndarray:
    stored = _array(path)
    if stored.ndim != 2 or stored.shape[1] < 3 or stored.dtype.kind != "f":
        raise InputError(f"{path} holds {stored.dtype} {list(stored.shape)}, not float [n, 3] in metres.")
    points = np.ascontiguousarray(stored[:, :3], np.float32)
    return points if np.isfinite(points).all() else np.asarray(points[np.isfinite(points).all(axis=1)])


def read_scan(path: Path) -> Scan:
    """A LaserScan's fields as JSON, or a table of angle and range. A gap stays a gap, as NaN."""
    text = read_text(path)
    try:
        scan = _laser_scan(json.loads(text)) if path.suffix.lower() == ".json" else _table(text)
    except KeyError as error:
        raise InputError(f"{path} lacks {error}: a scan has ranges, angle_min and angle_increment.") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a scan: {error}.") from None
    if len(scan.angles) != len(scan.ranges) or not np.isfinite(scan.angles).all():
        raise InputError(
            f"{path} is not a scan: each of its {len(scan.ranges)} ranges needs one finite angle."
        )
    if len(scan.angles) and np.abs(scan.angles).max() > 2.1 * math.pi:
        raise InputError(f"{path} has angles up to {np.abs(scan.angles).max():g}. Give them in radians.")
    return scan


def _laser_scan(fields: Any) -> Scan:
    ranges = np.array([_reading(value) for value in fields["ranges"]])
    with np.errstate(invalid="ignore"):
        outside = (ranges < float(fields.get("range_min", 0))) | (
            ranges > float(fields.get("range_max", "inf"))
        )
    ranges[outside & np.isfinite(ranges)] = np.nan
    if "angles" in fields:
        return Scan(np.array([float(angle) for angle in fields["angles"]]), ranges)
    return Scan(
        float(fields["angle_min"]) + float(fields["angle_increment"]) * np.arange(len(ranges)), ranges
    )


def _table(text: str) -> Scan:
    """Rows of two numbers. A header that names them may give their order, and have a title above it."""
    lines = text.lower().replace('"', "").splitlines()
    heads = [[cell[:5] for cell in _cells(line)] for line in lines]
    start = next((n for n, names in enumerate(heads, 1) if "angle" in names and "range" in names), 0)
    angle, reach = (heads[start - 1].index("angle"), heads[start - 1].index("range")) if start else (0, 1)
    if start and re.search(r"\b[cm]m\b|deg", lines[start - 1].replace("_", " ")):
        raise ValueError(f"line {start} should give radians and metres, not {lines[start - 1]!r}")
    rows = []
    for number, line in enumerate(lines[start:], start + 1):
        cells = _cells(line)
        try:
            if any(cells) and not line.startswith("# "):
                rows.append([float(cells[angle]), _reading(cells[reach])])
        except (ValueError, IndexError):
            raise ValueError(f"line {number} should be an angle and a range, not {line!r}") from None
    if not rows:
        raise ValueError("it has no rows of an angle and a range")
    return Scan(*np.array(rows).T.copy())


def _cells(line: str) -> List[str]:
    separator = next((mark for mark in ";\t,|" if mark in line), None)
    return [cell.strip().replace(",", ".") for cell in line.split(separator)]


def _reading(value: Any) -> float:
    """ROS writes infinity and NaN as YAML does."""
    if value is None or value == "":
        return math.nan
    return float(re.sub(r"\.(?=inf|nan)", "", value.lower()) if isinstance(value, str) else value)


def _array(path: Path) -> np.ndarray:
    try:
        if path.suffix.lower() == ".bin":  # KITTI's: x, y, z and reflectance
            return np.fromfile(str(path), "<f4").reshape(-1, 4)
        if path.suffix.lower() == ".npy":
            return np.asarray(np.load(str(path), allow_pickle=False))
        with np.load(str(path), allow_pickle=False) as archive:
            if "xyz" not in archive.files and "xyz_cm" not in archive.files:
                raise InputError(f"{path} should hold xyz in metres, or xyz_cm; it holds {archive.files}.")
            return np.asarray(
                archive["xyz"] if "xyz" in archive.files else archive["xyz_cm"] / np.float32(100)
            )
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or holds no plain array ({error}).") from None
