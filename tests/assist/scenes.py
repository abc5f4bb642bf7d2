"""Frames whose right answers can be seen, and a detector that finds the red in them."""

import cv2
import numpy as np

from edgekit.assist.aid import Aid
from edgekit.assist.events import CLEAR, Event
from edgekit.assist.observation import Camera, Observation
from edgekit.runtime.decode import Detections
from tests.runtime.bundles import write_bundle

SIZE = 96, 144
CAMERA = Camera(SIZE, 100.0, 100.0, 71.5, 47.5)

_FIND_RED = """
import numpy as np

def decode(outputs, size):
    rows, columns = np.nonzero((outputs[0][0, 0] > 0.8) & (outputs[0][0, 1] < -0.8))
    boxes = [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]] if len(rows) else []
    return np.array(boxes, float).reshape(-1, 4), np.full(len(boxes), 0.9), np.zeros(len(boxes), int)
"""


class AllClear(Aid):
    name = "all-clear"

    def process(self, observation):
        return [Event("status", CLEAR)]


def red_detector(folder, **options):
    return write_bundle(folder, task="detect", decoder=_FIND_RED, **options)


def texture(seed=0, size=SIZE):
    coarse = np.random.default_rng(seed).integers(60, 190, (size[0] // 6, size[1] // 6, 3), np.uint8)
    return cv2.resize(coarse, size[::-1])


def seen(time=0.0, **parts):
    return Observation(time, parts.pop("image", texture(round(time * 1000))), CAMERA, **parts)


def found(*boxes, labels=None, score=0.9):
    labels = np.array(labels or [0] * len(boxes), int)
    return Detections(np.array(boxes, float).reshape(-1, 4), np.full(len(boxes), score), labels)


def write_recording(folder, count=6):
    """A red thing 3 m away, 42 pixels to the right of the centre, in front of a wall at 9 m."""
    for part in ("images", "depth"):
        (folder / part).mkdir(parents=True)
    for number in range(count):
        image, depth = texture(number), np.full(SIZE, 9000 + number, np.uint16)
        image[24:72, 102:126], depth[24:72, 102:126] = (0, 0, 255), 3000
        cv2.imwrite(str(folder / f"images/{number + 8}.png"), image)
        cv2.imwrite(str(folder / f"depth/{number + 8}.png"), depth)
    (folder / "calib.txt").write_text("focal: 100\n")
    return folder
