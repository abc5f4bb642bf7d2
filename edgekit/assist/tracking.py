"""Following many detected objects from frame to frame, on a camera that swings with its wearer."""

import collections
import itertools
from typing import DefaultDict, Dict, List, Optional, Tuple

import cv2
import numpy as np

from edgekit.runtime.decode import Detections
from edgekit.runtime.nms import overlaps, suppress

# A detection goes to the track that it fits best. For those left over, boxes are grown by these shares of
# their size on each side, since a new or fast object may not overlap its last box at all.
_ROUNDS = ((0.0, 0.2), (0.4, 0.25), (1.0, 0.3))  # growth, and the least overlap
_OTHER_CLASS = 0.5  # weighs the overlap with a box of another class: detectors waver between car and truck
_SAME_OBJECT = 0.8  # two boxes that overlap this much are one object under two names

# In sizes of the box: a detector's error, a new object's speed a second, and its change a second.
_ERROR, _SPEED, _ACCELERATION = 0.05, 1.5, 1.0
_THUMBNAIL = 128, 64
_LEAST_RESPONSE = 0.2


class Track:
    """One object. Its box moves at a steady speed between detections, by a Kalman filter."""

    def __init__(self, identity: int, time: float, box: np.ndarray) -> None:
        self.id = identity
        self.box = box  # left, top, right, bottom: as detected if `seen`, otherwise as predicted
        self.label, self.score = 0, 0.0  # the class that most of its detections had, and the last score
        self.seen, self.hits = True, 0  # whether the last update detected it, and how many did
        self.first_seen = self.last_seen = time
        self._votes: DefaultDict[int, float] = collections.defaultdict(float)
        self._place, self._speed = box.copy(), np.zeros(4)
        self._doubt = _ERROR**2, 0.0, _SPEED**2  # the covariance of place and speed, alike for all edges

    def advance(self, seconds: float, shift: np.ndarray) -> None:
        self._place = self._place + self._speed * seconds + shift
        self._place[2:] = np.maximum(self._place[2:], self._place[:2] + 1)
        self.box, self.seen = self._place, False
        (place, both, speed), drift = self._doubt, _ACCELERATION**2 * seconds
        self._doubt = (
            place + seconds * (2 * both + seconds * (speed + drift / 3)),
            both + seconds * (speed + drift / 2),
            speed + drift,
        )

    def correct(self, time: float, box: np.ndarray, score: float, label: int) -> None:
        (place, both, speed), miss = self._doubt, box - self._place
        total = place + _ERROR**2
        self._place, self._speed = self._place + place / total * miss, self._speed + both / total * miss
        self._doubt = place - place * place / total, both - place * both / total, speed - both * both / total
        self._votes[label] += score
        self.label = max(self._votes, key=self._votes.__getitem__)
        self.box, self.score, self.seen, self.last_seen = box, score, True, time
        self.hits += 1


class Tracker:
    """Gives each object an id that lasts through missed detections of up to `patience` seconds."""

    def __init__(self, patience: float = 1.0) -> None:
        self.tracks: List[Track] = []
        self.shift = np.zeros(2)  # by how many pixels the whole picture moved in the last update
        self._patience, self._time = patience, 0.0
        self._ids = itertools.count(1)
        self._thumbnail: Optional[np.ndarray] = None
        self._window = cv2.createHanningWindow(_THUMBNAIL, cv2.CV_32F)

    def update(self, time: float, detections: Detections, image: Optional[np.ndarray] = None) -> List[Track]:
        """Every object that is still followed. With `image`, the camera's own turning is taken out."""
        self.shift = self._camera_shift(image)
        self.tracks = [track for track in self.tracks if abs(time - track.last_seen) <= self._patience]
        shift = np.tile(self.shift, 2)
        for track in self.tracks:
            track.advance(max(0.0, time - self._time), shift)
        self._time = time
        boxes, scores, labels = _distinct(detections)
        owners = self._match(boxes, labels)
        for index, box in enumerate(boxes):
            if index not in owners:
                owners[index] = Track(next(self._ids), time, box)
                self.tracks.append(owners[index])
            owners[index].correct(time, box, float(scores[index]), int(labels[index]))
        return list(self.tracks)

    def _match(self, boxes: np.ndarray, labels: np.ndarray) -> Dict[int, Track]:
        owners: Dict[int, Track] = {}
        expected = np.array([track.box for track in self.tracks]).reshape(-1, 4)
        same_class = np.array([track.label for track in self.tracks])[:, None] == labels
        weights = np.where(same_class, 1.0, _OTHER_CLASS)
        # A box's height changes less than its width does when the object turns or is partly hidden.
        ratios = (expected[:, 3] - expected[:, 1])[:, None] / (boxes[:, 3] - boxes[:, 1])
        claims = np.minimum(ratios, 1 / ratios)
        for growth, least in _ROUNDS:
            if len(owners) == min(weights.shape):
                break
            fit = overlaps(_grown(expected, growth), _grown(boxes, growth)) * weights
            rows, columns = np.nonzero(fit >= least)
            for pair in np.argsort(-(fit * claims)[rows, columns], kind="mergesort"):
                row, column = int(rows[pair]), int(columns[pair])
                if weights[row, column]:
                    owners[column] = self.tracks[row]
                    weights[row], weights[:, column] = 0, 0
        return owners

    def _camera_shift(self, image: Optional[np.ndarray]) -> np.ndarray:
        previous, self._thumbnail = self._thumbnail, None
        if image is None:
            return np.zeros(2)
        small = cv2.resize(image, _THUMBNAIL, interpolation=cv2.INTER_LINEAR)
        gray = (small[..., 1] if small.ndim == 3 else small).astype(np.float32)
        self._thumbnail = (gray - gray.mean()) * self._window
        if previous is None:
            return np.zeros(2)
        shift, response = cv2.phaseCorrelate(previous, self._thumbnail)
        scale = np.divide(image.shape[1::-1], _THUMBNAIL)
        return np.asarray(shift * scale if response > _LEAST_RESPONSE else np.zeros(2))


def _distinct(detections: Detections) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
    boxes = np.asarray(detections.boxes, np.float64).reshape(-1, 4)
    scores, labels = np.asarray(detections.scores), np.asarray(detections.classes)
    real = np.flatnonzero(np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1))
    keep = real[suppress(boxes[real], scores[real], np.zeros(len(real)), _SAME_OBJECT, len(real))]
    return boxes[keep], scores[keep], labels[keep]


def _grown(boxes: np.ndarray, share: float) -> np.ndarray:
    margin = (boxes[:, 2:] - boxes[:, :2]) * share
    return np.hstack([boxes[:, :2] - margin, boxes[:, 2:] + margin])
