"""Voices that add themselves to a block [2, samples]. Where a block ends makes no difference to the sound."""

import math
from typing import List, Optional, Sequence, Tuple

import numpy as np

from edgekit.assist.signals import RATE

Gains = Tuple[float, float]  # left, right

# A change is 95% done after three time constants, 30 ms: too slow to click, too quick to lag.
_DECAY = np.exp(-np.arange(1, RATE // 5) / (0.01 * RATE)).astype(np.float32)
_SETTLED = 1e-7


def panned(level: float, pan: float) -> Gains:
    """Constant power, from -1 at the left to 1 at the right."""
    angle = (min(1.0, max(-1.0, pan)) + 1) * math.pi / 4
    return level * math.cos(angle), level * math.sin(angle)


class Glide:
    """A value that eases toward its target."""

    def __init__(self, value: float) -> None:
        self.value = value

    def toward(self, target: float, count: int) -> np.ndarray:
        values = np.full(count, target, np.float32)
        gap, decay = self.value - target, _DECAY[:count]
        if abs(gap) > _SETTLED:
            values[: len(decay)] += gap * decay
        self.value = target + gap * float(decay[-1])
        return values


class Tone:
    """A held note from a wavetable, whose length is a power of two."""

    def __init__(self, table: np.ndarray, pitch: float) -> None:
        self._table, self._phase = table, 0.0
        self._pitch, self._gains = Glide(pitch), (Glide(0.0), Glide(0.0))

    def play(self, block: np.ndarray, pitch: float, gains: Gains) -> None:
        count, size = block.shape[1], len(self._table)
        phases = np.cumsum(self._pitch.toward(pitch, count), dtype=np.float64) * (size / RATE) + self._phase
        self._phase = float(phases[-1]) % size
        wave = self._table.take(phases.astype(np.intp) & (size - 1))
        for channel, glide, gain in zip(block, self._gains, gains):
            channel += wave * glide.toward(gain, count)


class Repeater:
    """Strikes its notes in turn. A note keeps the gains it was struck with, and always rings to its end."""

    def __init__(self, notes: Sequence[np.ndarray]) -> None:
        self._notes, self._index = notes, 0
        self._since = 60 * RATE  # samples from the last strike to the start of the block
        self._ringing: List[Tuple[int, np.ndarray]] = []  # each note's start in the block, and its samples

    def play(self, block: np.ndarray, interval: Optional[float], gains: Gains, step: int = 1) -> None:
        """With no interval, nothing new is struck. `step` is how far each strike moves along the notes."""
        count = block.shape[1]
        while interval is not None:
            start = max(0, round(interval * RATE) - self._since)
            if start >= count:
                break
            self._index = (self._index + step) % len(self._notes)
            self._ringing.append((start, np.outer(np.array(gains, np.float32), self._notes[self._index])))
            self._since = -start
        self._since += count
        for start, note in self._ringing:
            heard = note[:, max(0, -start) : count - start]
            block[:, max(0, start) : max(0, start) + heard.shape[1]] += heard
        self._ringing = [
            (start - count, note) for start, note in self._ringing if start + note.shape[1] > count
        ]
