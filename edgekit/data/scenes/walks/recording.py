"""Views as an aid takes them: one by one as observations, or as a recording for `edgekit assist`."""

import json
from collections.abc import Iterable
from math import degrees
from pathlib import Path

import cv2
import numpy as np

from edgekit.assist.observation import Camera, Observation, Scan, mounted_laser
from edgekit.data.scenes.walks.views import Rig, View
from edgekit.data.scenes.walks.world import KINDS
from edgekit.runtime.errors import InputError


def observe(view: View, *, image: bool = False, depth: bool = True, scan: bool = False) -> Observation:
    """Only the sensors asked for are rendered. An aid is told how the rig is mounted, not how it sways."""
    rig = view.rig
    camera = Camera.from_fov(rig.size, rig.fov, height=rig.height, pitch=rig.pitch)
    return Observation(
        view.time,
        view.image if image else None,
        camera,
        depth=view.depth if depth else None,
        scan=Scan(rig.laser_angles, view.ranges) if scan else None,
        laser=mounted_laser(camera, rig.height, rig.laser_pitch) if scan else None,
        frame=round(view.time * rig.rate),
    )


def record(views: Iterable[View], folder: str | Path) -> Path:
    """Writes a new folder with images, depth, scans, times and calibration, and the exact labels."""
    folder = Path(folder)
    if folder.exists():
        raise InputError(f"{folder} exists already. Name a new folder for the recording.")
    for part in ("images", "depth", "scans", "labels"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text("\n".join(KINDS) + "\n")
    with (folder / "times.txt").open("w") as times:
        for index, view in enumerate(views):
            if not index:
                (folder / "calib.txt").write_text(_calibration(view.rig))
            _write_frame(view, folder, f"{index:06d}")
            print(f"{view.time:.4f}", file=times)
    return folder


def _write_frame(view: View, folder: Path, name: str) -> None:
    millimetres = np.where(view.depth < 65, np.rint(view.depth * 1000), 0).astype(np.uint16)
    pictures: dict[str, cv2.typing.MatLike] = {
        "images/{}.jpg": view.image,
        "depth/{}.png": millimetres,
        "labels/{}.png": view.truth.mask,
    }
    for pattern, picture in pictures.items():
        path = folder / pattern.format(name)
        path.write_bytes(cv2.imencode(path.suffix, picture)[1].tobytes())
    angles = view.rig.laser_angles.tolist()
    scan = {
        "angle_min": angles[0],
        "angle_increment": (angles[-1] - angles[0]) / (len(angles) - 1),
        "ranges": [round(value, 3) if value < np.inf else None for value in view.ranges.tolist()],
    }
    (folder / "scans" / f"{name}.json").write_text(json.dumps(scan))


def _calibration(rig: Rig) -> str:
    values = {"height": rig.height, "laser_height": rig.height}
    values |= {name: degrees(getattr(rig, name)) for name in ("fov", "pitch", "laser_pitch")}
    return "".join(f"{name}: {value:.6f}\n" for name, value in values.items())
