"""Road and user context by fuzzy rules: bell-shaped sets, min-max inference, and the centroid."""

from typing import Dict, NamedTuple, Sequence, Tuple

import numpy as np

LOW, MEDIUM, HIGH = range(3)
# The centres of each measurement's low, medium and high set.
_CENTRES = {
    "width": (1.2, 3.0, 5.0),  # metres
    "turn": (0.0, 20.0, 40.0),  # degrees to either side
    "crowding": (0.05, 0.3, 0.55),
    "dominance": (0.1, 0.45, 0.8),
    "departure": (0.0, 22.0, 45.0),  # degrees to either side
    "distance": (0.8, 2.0, 3.2),  # metres
    "context": (10.0, 50.0, 90.0),  # percent
}
_PERCENT = np.linspace(0, 100, 51)

Rule = Tuple[Dict[str, int], int]
# The conclusion is easy, ordinary or tough.
_ROAD_RULES: Sequence[Rule] = (
    ({"crowding": LOW, "width": HIGH, "turn": LOW}, LOW),
    ({"crowding": LOW, "width": MEDIUM, "turn": LOW, "dominance": LOW}, LOW),
    ({"crowding": LOW, "dominance": MEDIUM}, MEDIUM),
    ({"crowding": LOW, "dominance": HIGH}, MEDIUM),
    ({"crowding": LOW, "width": LOW}, MEDIUM),
    ({"crowding": LOW, "turn": HIGH}, MEDIUM),
    ({"turn": MEDIUM}, MEDIUM),
    ({"crowding": MEDIUM, "turn": LOW}, MEDIUM),
    ({"crowding": MEDIUM, "turn": HIGH}, HIGH),
    ({"crowding": MEDIUM, "width": LOW}, HIGH),
    ({"crowding": MEDIUM, "dominance": HIGH}, HIGH),
    ({"crowding": HIGH}, HIGH),
)
# The conclusion is safe, caution or danger.
_USER_RULES: Sequence[Rule] = (
    ({"distance": HIGH, "departure": LOW}, LOW),
    ({"distance": HIGH, "departure": MEDIUM}, MEDIUM),
    ({"distance": MEDIUM, "departure": LOW}, MEDIUM),
    ({"distance": MEDIUM, "departure": MEDIUM}, MEDIUM),
    ({"departure": HIGH}, HIGH),
    ({"distance": LOW}, HIGH),
)


class Grade(NamedTuple):
    level: int  # the set that a value belongs to most
    membership: float


def memberships(name: str, values: np.ndarray) -> np.ndarray:
    """[3, ...]. Neighbouring bells cross at a half, and the outer two stay at 1 beyond their centres."""
    low, medium, high = _CENTRES[name]
    position = np.interp(values, (low, medium, high), (0, 1, 2))
    return np.asarray(1 / (1 + (2 * np.subtract.outer(np.arange(3), position)) ** 4))


def grade(name: str, value: float) -> Grade:
    degrees = memberships(name, np.array(value))
    return Grade(int(degrees.argmax()), float(degrees.max()))


_CONCLUSIONS = memberships("context", _PERCENT)


def road_difficulty(width: float, turn: float, crowding: float, dominance: float) -> float:
    """The paper's ψ, in percent."""
    return _infer(_ROAD_RULES, width=width, turn=abs(turn), crowding=crowding, dominance=dominance)


def user_danger(departure: float, distance: float) -> float:
    """The paper's ξ, in percent: higher is less safe."""
    return _infer(_USER_RULES, departure=abs(departure), distance=distance)


def _infer(rules: Sequence[Rule], **measurements: float) -> float:
    degrees = {name: memberships(name, np.array(value)).tolist() for name, value in measurements.items()}
    strengths = [0.0, 0.0, 0.0]
    for conditions, conclusion in rules:
        firing = min(degrees[name][level] for name, level in conditions.items())
        strengths[conclusion] = max(strengths[conclusion], firing)
    shape = np.minimum(_CONCLUSIONS, np.array(strengths)[:, None]).max(axis=0)
    return float(shape @ _PERCENT / shape.sum())
