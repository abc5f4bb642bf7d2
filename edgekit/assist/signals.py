"""The sounds that all aids share: the buzz of "unknown", and a beep for each announcement."""

import collections
import math
from typing import Deque, Sequence

import numpy as np

from edgekit.assist.events import CAUTION, CLEAR, DANGER, Event

RATE = 44100  # samples a second. A block of sound is float32 [samples, 2], left first, within -1 to 1

_FADE = 441  # samples: long enough to make no click
_BEEPS = {CLEAR: (660.0, 1), CAUTION: (880.0, 2), DANGER: (1320.0, 3)}  # pitch in Hz, and how many


class UnknownSignal:
    """Takes the place of an aid's sound: a low buzz in both ears that alternates between two pitches."""

    def __init__(self) -> None:
        notes = [_note(pitch, 0.2, (1, 0.5, 0.5, 0.3, 0.3, 0.2)) for pitch in (196.0, 139.0)]
        self._loop = 0.5 * np.concatenate([*notes, np.zeros(RATE // 5, np.float32)])
        self._position, self._level = 0, 0.0

    def over(self, block: np.ndarray, unknown: bool) -> np.ndarray:
        if not len(block) or not (unknown or self._level):
            return block
        steps = np.arange(1, len(block) + 1, dtype=np.float32)
        level = np.clip(self._level + steps / (_FADE if unknown else -_FADE), 0, 1)[:, None]
        buzz = self._loop.take(np.arange(self._position, self._position + len(block)), mode="wrap")
        self._level = float(level[-1, 0])
        self._position = (self._position + len(block)) % len(self._loop) if self._level else 0
        return np.asarray(block * (1 - level) + buzz[:, None] * level, np.float32)


class Beeps:
    """One to three beeps, higher for a graver state, from the side on which the event lies."""

    def __init__(self) -> None:
        self._waiting: Deque[Event] = collections.deque(maxlen=1)
        self._playing = np.zeros((0, 2), np.float32)

    def add(self, event: Event) -> None:
        """Of the events that wait for the present beeps to end, the gravest is kept."""
        if event.state in _BEEPS and all(_BEEPS[event.state] > _BEEPS[e.state] for e in list(self._waiting)):
            self._waiting.append(event)

    def render(self, count: int) -> np.ndarray:
        if len(self._playing) < count and self._waiting:
            self._playing = np.concatenate([self._playing, _beeps(self._waiting.popleft())])
        block = np.zeros((count, 2), np.float32)
        now, self._playing = self._playing[:count], self._playing[count:]
        block[: len(now)] = now
        return block


def _beeps(event: Event) -> np.ndarray:
    pitch, count = _BEEPS[event.state]
    beep = np.concatenate([_note(pitch, 0.06, (1.0,)), np.zeros(RATE // 25, np.float32)])
    angle = math.radians(min(45.0, max(-45.0, event.bearing or 0.0)) + 45)  # constant power
    return np.outer(np.tile(beep, count), [0.5 * math.cos(angle), 0.5 * math.sin(angle)]).astype(np.float32)


def _note(pitch: float, seconds: float, harmonics: Sequence[float]) -> np.ndarray:
    steps = np.arange(round(seconds * RATE))
    wave = np.dot(
        harmonics, np.sin(np.outer(np.arange(len(harmonics)) + 1, 2 * np.pi * pitch / RATE * steps))
    )
    envelope = np.minimum(1, np.minimum(steps, steps[::-1]) / _FADE)
    return np.asarray(wave / np.abs(wave).max() * envelope, np.float32)
