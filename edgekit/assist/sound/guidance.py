"""From what an aid found to what its user hears, after section 5.2 of the ERF-PSPNet paper."""

from typing import NamedTuple, Optional

import numpy as np

from edgekit.assist.sound import instruments
from edgekit.assist.sound.voices import Glide, Repeater, Tone, panned

FULL_TURN = 30.0  # the degrees at which pitch, level and pan reach their ends
CONCERT_A = 440.0
QUIETEST = 1e-5  # -100 dB
DUCKED = 0.25  # -12 dB

# No note overlaps the next of its voice and these add up to 1, so the mix cannot clip.
_GUIDANCE, _BELL, _XYLOPHONE, _HORN = 0.35, 0.25, 0.2, 0.2
_DROPLET_EVERY = (0.5, 9.5), (1.0, 0.2)  # metres of free path, and seconds
_WARNING_EVERY = (1.0, 5.0), (0.25, 0.8)
_BELL_EVERY = 0.2


class Target(NamedTuple):
    bearing: float  # degrees to the right
    distance: float  # metres


class Cue(NamedTuple):
    """What is to be heard until the next cue. The default is silence."""

    direction: Optional[float] = None  # the way to go, in degrees to the right
    ahead: Optional[float] = None  # metres that can be walked; None stops the droplets
    bell: Optional[Target] = None
    climb: int = 0  # the bell's scale rises for 1, falls for -1 and stays for 0
    xylophone: Optional[Target] = None
    horn: Optional[Target] = None


class GuidanceSound:
    """Set `cue` at any time, from any thread; `render` follows it."""

    def __init__(self) -> None:
        self.cue = Cue()
        self._clarinet = Tone(instruments.clarinet(), CONCERT_A)
        self._droplets, self._bell = Repeater([instruments.droplet()]), Repeater(instruments.shepard_bells())
        self._xylophone, self._horn = Repeater([instruments.xylophone()]), Repeater([instruments.horn()])
        self._duck = Glide(1.0)

    def render(self, count: int) -> np.ndarray:
        """The next `count` samples, float32 [count, 2]."""
        cue, block = self.cue, np.zeros((2, count), np.float32)
        if count:
            self._guide(block, cue)
            block *= self._duck.toward(DUCKED if cue.bell else 1.0, count)
            pan = cue.bell.bearing / FULL_TURN if cue.bell else 0.0
            self._bell.play(block, _BELL_EVERY if cue.bell else None, panned(_BELL, pan), cue.climb)
            _warn(block, self._xylophone, cue.xylophone, _XYLOPHONE)
            _warn(block, self._horn, cue.horn, _HORN)
        return np.stack([block[0], block[1]], axis=1)

    def _guide(self, block: np.ndarray, cue: Cue) -> None:
        """As the way to go moves aside, the clarinet follows it, rises and takes over from the droplets."""
        pan = min(1.0, max(-1.0, (cue.direction or 0.0) / FULL_TURN))
        level = 0.0 if cue.direction is None else max(abs(pan), QUIETEST)
        semitones = 4 * abs(pan) - 2
        self._clarinet.play(block, CONCERT_A * 2 ** (semitones / 12), panned(_GUIDANCE * level, pan))
        every = None if cue.ahead is None else float(np.interp(cue.ahead, *_DROPLET_EVERY))
        self._droplets.play(block, every, panned(_GUIDANCE * (1 - abs(pan)), 0.0))


def _warn(block: np.ndarray, voice: Repeater, target: Optional[Target], level: float) -> None:
    if target is None:
        voice.play(block, None, (0.0, 0.0))
    else:
        every = float(np.interp(target.distance, *_WARNING_EVERY))
        voice.play(block, every, panned(level, target.bearing / FULL_TURN))
