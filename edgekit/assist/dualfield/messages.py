"""What is said, and when: the paper's Tables 1 and 2."""

import math
from typing import List, Optional, Set, Tuple

from edgekit.assist.dualfield.fusion import Way
from edgekit.assist.dualfield.fuzzy import HIGH, LOW, MEDIUM, Grade, grade
from edgekit.assist.dualfield.road import Road
from edgekit.assist.events import clock

ALERT_PRIORITY, DIRECTION_PRIORITY, ROAD_PRIORITY = 2, 1, 0

CONDITIONS = "easy", "ordinary", "tough"
_WIDTHS, _CROWDS = ("narrow", "wide", "very wide"), ("spacious", "crowded", "highly crowded")
_DOMINANT = {"vertical": "vertical objects", "lateral": "lateral objects", "person": "people"}
# Table 2: in an easy, an ordinary and a tough context, how hard a reading is at saliency S1, S2 and S3.
_SALIENCY = (LOW, MEDIUM, HIGH), (MEDIUM, HIGH, LOW), (HIGH, MEDIUM, LOW)
_PASSED_OVER = 1.5  # levels of saliency gained by a topic that was left out of the last set
_SENTENCE_S = 2.5


def direction(way: Way, blocked: bool) -> str:
    """`blocked` says that something is in the way straight ahead, where a plain "12 o'clock" would lead."""
    hour = clock(way.bearing)
    if hour == 12 and blocked and way.bearing:
        return f"Go 12 o'clock, slightly {'right' if way.bearing > 0 else 'left'}."
    return f"Go {hour} o'clock."


def period(difficulty: float) -> float:
    """Seconds from one set of road messages to the next, in inverse proportion to ψ."""
    return 900 / max(difficulty, 15)


def by_saliency(road: Road, told: Optional[Set[str]] = None) -> List[str]:
    """The four topics, most salient first. `told` holds those of the last set."""
    order = _SALIENCY[grade("context", road.difficulty).level]

    def rank(topic: str) -> Tuple[float, float]:
        level, membership = _grade(road, topic)
        hardness = HIGH - level if topic == "width" else level
        return order.index(hardness) - _PASSED_OVER * bool(told and topic not in told), -membership

    return sorted(("width", "turn", "crowding", "dominance"), key=rank)


def sentence(road: Road, topic: str) -> str:
    if topic == "condition":
        return f"The road condition is {CONDITIONS[grade('context', road.difficulty).level]}."
    level = _grade(road, topic).level
    if topic == "turn":
        hour = clock(math.copysign(max(abs(road.turn), 30), road.turn))
        return "The road ahead is straight." if level == LOW else f"The road ahead turns {hour} o'clock."
    if topic == "dominance":
        few = level == LOW or road.dominant is None
        return f"The road ahead has {'few objects' if few else 'mostly ' + _DOMINANT[str(road.dominant)]}."
    return f"The road ahead is {(_WIDTHS if topic == 'width' else _CROWDS)[level]}."


def _grade(road: Road, topic: str) -> Grade:
    return grade(topic, abs(getattr(road, topic)))


class RoadReports:
    """Each period, the general condition and the two most salient topics, in the slots that are left."""

    def __init__(self) -> None:
        self._waiting: List[str] = []
        self._told: Set[str] = set()
        self._started = self._spoken = -math.inf

    def due(self, road: Road, time: float, interrupted: bool) -> Optional[str]:
        """`interrupted` says that a direction or an alert is spoken in this frame."""
        if interrupted:
            self._spoken = time
        if abs(time - self._spoken) < _SENTENCE_S:
            return None
        if not self._waiting and abs(time - self._started) >= period(road.difficulty):
            topics = by_saliency(road, self._told)[:2]
            self._waiting, self._told, self._started = ["condition", *topics], set(topics), time
        if not self._waiting:
            return None
        self._spoken = time
        return sentence(road, self._waiting.pop(0))
