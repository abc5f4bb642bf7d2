"""The terrain aid's findings, drawn on the frame."""

import cv2
import numpy as np

from edgekit.assist.terrain.steering import Way
from edgekit.assist.terrain.survey import PERSON, STAIRS, VEHICLE, WATER, Survey

_WALKABLE, _OBSTACLE, _WAY = (0, 200, 0), (0, 0, 255), (255, 255, 0)
_NAMED = {STAIRS: (0, 220, 255), WATER: (255, 120, 0), PERSON: (255, 0, 255), VEHICLE: (0, 128, 255)}


def draw(picture: np.ndarray, survey: Survey, way: Way, within: float) -> None:
    tints = np.zeros((*survey.grid.shape, 3), np.uint8)
    for kind, colour in _NAMED.items():
        tints[survey.kinds == kind] = colour
    tints[survey.traversable()], tints[survey.obstacles(within)] = _WALKABLE, _OBSTACLE
    tints = cv2.resize(tints, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    picture[:] = cv2.addWeighted(picture, 0.8, tints, 0.35, 0)

    thickness = max(1, picture.shape[1] // 320)
    cv2.polylines(
        picture, [_pixels(picture, survey, way.line)], False, (255, 255, 255), thickness, cv2.LINE_AA
    )
    rows, columns = picture.shape[:2]
    if way.pace:
        tip = _pixels(picture, survey, np.array([[way.direction, min(way.free, within)]]))[0].tolist()
        cv2.arrowedLine(picture, (columns // 2, rows - 1), tuple(tip), _WAY, 2 * thickness, cv2.LINE_AA)
    elif way.direction:  # a turn on the spot, to a way that may be out of view
        start, end = ((round(columns * (0.5 + turn / 180)), rows * 7 // 8) for turn in (0, way.direction))
        cv2.arrowedLine(picture, start, end, _WAY, 2 * thickness, cv2.LINE_AA)


def _pixels(picture: np.ndarray, survey: Survey, polar: np.ndarray) -> np.ndarray:
    """Where bearings and distances [n, 2] lie on the floor. What is too near goes to the bottom edge."""
    angles, distances = np.radians(polar[:, 0]), np.maximum(polar[:, 1], 1.1 * survey.nearest)
    level = np.stack([np.sin(angles), np.cos(angles)], axis=1) * distances[:, None]
    points = level @ survey.plane.axes() + survey.plane.down * survey.plane.height
    pixels = survey.grid.camera.resized(picture.shape[:2]).project(points)
    return np.asarray(np.clip(pixels, -9999, 9999), np.int32)
