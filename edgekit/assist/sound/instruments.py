"""Timbres, computed once. Each peaks at 1, and each struck note starts and ends at 0."""

from typing import List, Sequence, Tuple

import numpy as np

from edgekit.assist.signals import RATE

PERIOD = 4096  # samples in the clarinet's wavetable
SHEPARD_STEPS = 12


def clarinet() -> np.ndarray:
    """One period. A closed pipe has next to no even harmonics."""
    strengths = np.array([1.0, 0.04, 0.6, 0.04, 0.35, 0.03, 0.14, 0.02, 0.06])
    phases = np.outer(np.arange(1, len(strengths) + 1), np.arange(PERIOD) * (2 * np.pi / PERIOD))
    return _to_unit(strengths @ np.sin(phases))


def droplet() -> np.ndarray:
    """A bubble's ring, whose pitch rises as it dies."""
    t = _seconds(0.09)
    return _faded(np.sin(2 * np.pi * (900 * t + 4000 * t * t)) * np.exp(-t / 0.022), t)


def xylophone() -> np.ndarray:
    """C6, with the twelfth to which a bar's first overtone is tuned."""
    return _struck(0.16, [(1046.5, 1.0, 0.045), (3139.5, 0.5, 0.02), (6500.0, 0.15, 0.008)])


def horn() -> np.ndarray:
    """Two reedy notes a minor third apart, both below the clarinet's range."""
    t = _seconds(0.22)
    wave = sum(np.sin(2 * np.pi * pitch * k * t) / k for pitch in (277.2, 329.6) for k in range(1, 8))
    return _faded(np.asarray(wave), t, attack=0.015)


def shepard_bells() -> List[np.ndarray]:
    """A rising chromatic scale whose last note leads to its first.

    A note is a stack of octaves under a fixed bell curve, so the scale climbs for ever and gets no higher.
    """
    notes = []
    for step in range(SHEPARD_STEPS):
        octaves = np.arange(-3, 3) + step / SHEPARD_STEPS
        partials = [(784.0 * 2**octave, np.exp(-0.5 * octave**2), 0.07) for octave in octaves]
        notes.append(_struck(0.2, partials))
    return notes


def _struck(seconds: float, partials: Sequence[Tuple[float, float, float]]) -> np.ndarray:
    """Each partial is a pitch, a strength and a decay time."""
    t = _seconds(seconds)
    wave = sum(level * np.sin(2 * np.pi * pitch * t) * np.exp(-t / decay) for pitch, level, decay in partials)
    return _faded(np.asarray(wave), t)


def _seconds(length: float) -> np.ndarray:
    return np.arange(round(length * RATE)) / RATE


def _faded(wave: np.ndarray, t: np.ndarray, attack: float = 0.004) -> np.ndarray:
    ramps = np.minimum(1, np.minimum(t / attack, t[::-1] / 0.02))
    return _to_unit(wave * np.sin(ramps * np.pi / 2) ** 2)


def _to_unit(wave: np.ndarray) -> np.ndarray:
    return np.asarray(wave / np.abs(wave).max(), np.float32)
