"""The aid's reading of a frame, drawn on it."""

import math
from typing import TYPE_CHECKING

import cv2
import numpy as np

from edgekit.assist.dualfield.fusion import CELLS_PER_REACH, SHAPE, WALKER
from edgekit.assist.dualfield.geometry import homography, pixels_of
from edgekit.assist.dualfield.ground import MISSING
from edgekit.runtime.overlay import label

if TYPE_CHECKING:
    from edgekit.assist.dualfield.aid import Reading

_COLOURS = np.array([(70, 70, 70), (60, 200, 60), (40, 40, 230), (230, 60, 200)], np.uint8)  # by label
_WHITE = (255, 255, 255)


def draw(picture: np.ndarray, reading: "Reading") -> None:
    """The map's ground in green and objects in red, the scan, the objects' types, the way, and the map."""
    beams, cells, cell = reading.beams, reading.grid.cells, reading.grid.cell
    thickness = max(1, picture.shape[0] // 240)
    plane = np.array([[0, -1, WALKER[1]], [-1, 0, WALKER[0]], [0, 0, 0]]) * cell
    ahead = cells[: WALKER[1] - CELLS_PER_REACH // 8]
    shown = cv2.warpPerspective(
        ahead, homography(beams.camera, plane), picture.shape[1::-1], flags=cv2.INTER_NEAREST
    )
    np.copyto(
        picture, cv2.addWeighted(picture, 0.7, _COLOURS[shown], 0.3, 0), where=shown[..., None] != MISSING
    )

    def pixels(points: np.ndarray) -> "list[tuple[int, int]]":
        return [(x, y) for x, y in np.clip(pixels_of(beams.camera, points), -1e4, 1e4).astype(int).tolist()]

    for pixel, colour in zip(pixels(beams.points), _COLOURS[beams.labels].tolist()):
        cv2.circle(picture, pixel, thickness, colour, cv2.FILLED)
    heading = np.array(
        [math.cos(math.radians(reading.way.bearing)), -math.sin(math.radians(reading.way.bearing)), 0]
    )
    if reading.way.free > 0.3 * reading.grid.reach:
        start, end = pixels(np.outer([0.25 * reading.grid.reach, reading.way.free], heading))
        cv2.line(picture, start, end, _WHITE, thickness, cv2.LINE_AA)
    for thing in reading.things:
        x, y = pixels(thing.points[len(thing.points) // 2][None])[0]
        if 0 <= x < picture.shape[1]:
            label(picture, f"{thing.kind} {thing.distance:.1f} m", (x, y - 4), _WHITE)

    height = picture.shape[0] // 3
    width = min(height * SHAPE[1] // SHAPE[0], picture.shape[1])
    picture[:height, :width] = cv2.resize(_COLOURS[cells], (width, height), interpolation=cv2.INTER_NEAREST)
    label(picture, "both fields" if reading.grid.far_field else "near field only", (width, 0), _WHITE)
