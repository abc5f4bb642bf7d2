"""What an aid tells its user: one shape for every aid, written as one line of JSON."""

import math
from typing import Any, Dict, NamedTuple, Optional

import numpy as np

CLEAR, CAUTION, DANGER, UNKNOWN = STATES = ("clear", "caution", "danger", "unknown")
COLOURS = {CLEAR: (90, 220, 90), CAUTION: (0, 200, 255), DANGER: (80, 80, 255), UNKNOWN: (255, 130, 230)}


class Event(NamedTuple):
    """An aid sets the first seven fields; `Aid.step` fills in the rest."""

    kind: str  # the aid's own word, such as "direction" or "obstacle"; "status" is the aid as a whole
    state: str  # one of STATES
    bearing: Optional[float] = None  # degrees to the right of straight ahead
    distance: Optional[float] = None  # metres
    say: Optional[str] = None  # words to speak, set only when they should be spoken
    priority: int = 0  # among words of one state, the higher are spoken first
    details: Optional[Dict[str, Any]] = None
    time: float = 0.0
    frame: Optional[int] = None
    aid: str = ""

    def to_json(self) -> Dict[str, Any]:
        keys = ("time", "frame", "aid", "kind", "state", "bearing", "distance", "say", "priority")
        return {**{key: _plain(getattr(self, key)) for key in keys}, "details": _plain(self.details or {})}


class Unknown(Exception):
    """Raised by an aid that cannot tell. The reason is a few words, such as "no ground", and is spoken."""


def clock(bearing: float) -> int:
    """The hour on a clock face whose 12 is straight ahead."""
    return math.floor(bearing / 30 + 0.5) % 12 or 12


def _plain(value: Any) -> Any:
    """In JSON's own types, to a thousandth; null for what is not finite."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return round(value, 3) if math.isfinite(value) else None
    return value
