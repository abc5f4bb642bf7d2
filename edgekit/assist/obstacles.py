"""The obstacles aid: each detected object is announced once, and again only when it is about to be hit."""

import math
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

import cv2
import numpy as np

from edgekit.assist.aid import Aid, Need
from edgekit.assist.approach import Approach
from edgekit.assist.events import CAUTION, CLEAR, COLOURS, DANGER, Event, clock
from edgekit.assist.finding import FAINT, SURE, UNNAMED, is_confirmed, is_tiny, name_of, obstacles_in
from edgekit.assist.observation import Observation
from edgekit.assist.ranging import box_depths, depth_from_size, place, usual_size
from edgekit.assist.roles import GROUND
from edgekit.assist.tracking import Track, Tracker
from edgekit.runtime import overlay
from edgekit.runtime.errors import InputError

URGENCIES = ("none", "low", "medium", "high")  # by vibration level
_LOW, _MEDIUM, _HIGH = 1, 2, 3
_STATES = (CLEAR, CAUTION, CAUTION, DANGER)

_HOLD_S = 0.6  # before an urgency may fall
_REARM_S = 3.0  # an object that was less urgent for this long is announced when it is high again
_MEMORY_S = 4.0  # for which an object that was lost is known when it comes back
_GAP_S = 1.0  # frames further apart are unrelated stills
_HEARTBEAT_S = 1.0


class Settings(NamedTuple):
    danger: float = 1.5  # metres: anything nearer in the path is of high urgency
    caution: float = 3.5  # metres: of medium urgency
    range: float = 8.0  # metres: anything farther is announced only if it is about to hit
    warning: float = 2.0  # seconds to contact for high urgency, and twice that for medium
    width: float = 1.0  # metres: the path


class _Object:
    """What the aid knows of a track."""

    def __init__(self, track: Track) -> None:
        self.track, self.name, self.ranging = track, "", ""
        self.bearing = self.distance = 0.0
        self.direction = 0.0  # its bearing, with the camera's turning taken out
        self.approach = Approach()
        self.reading, self.read_at = math.nan, -math.inf  # the last depth, and when one was last trusted
        self.contact: Optional[float] = None  # seconds, if it is on course to hit
        self.level, self.announced = 0, False
        self.held_at = self.high_at = -math.inf  # when it last earned its level, and was last high


class Obstacles(Aid):
    name = "obstacles"
    needs = (Need("detect"),)
    optional_sensors = ("depth", "points")
    settings: Settings = Settings()
    limits = {"width": (0.2, 10), "danger": (0.1, 50)}

    def setup(self) -> None:
        if not self.settings.danger <= self.settings.caution <= self.settings.range:
            raise InputError("The settings should keep the order danger <= caution <= range.")
        self._tracker, self._heading, self._last_time = Tracker(), 0.0, -math.inf
        self._objects: Dict[int, _Object] = {}
        self._lost: List[_Object] = []
        self._status: Tuple[Any, float] = (None, 0.0)
        self._ignored = self.roles.ids("ignore", *GROUND)

    def forget(self) -> None:
        self._status = None, 0.0

    def process(self, observation: Observation) -> List[Event]:
        detections = self.predict("detect", observation.image)
        with self.stage("ranging"):
            detections, surface = obstacles_in(
                observation, detections, self._ignored, self.settings.width, self.settings.caution
            )
        with self.stage("tracking"):
            tracks = self._tracker.update(observation.time, detections, observation.image)
            self._heading -= math.atan(self._tracker.shift[0] / observation.camera.fx)
            self._follow(tracks, observation.time)
        with self.stage("ranging"):
            seen = [self._objects[track.id] for track in tracks if track.seen]
            depths = box_depths(observation, np.array([each.track.box for each in seen])).tolist()
            for each, depth in zip(seen, depths):
                unnamed = each.track.label == UNNAMED and surface > 0
                self._locate(each, observation, surface if unnamed else depth)
        with self.stage("urgency"):
            sure = SURE
            if observation.time - self._last_time > _GAP_S:  # a still: no second look, and no past
                sure, self._lost = FAINT, []
            self._last_time = observation.time
            confirmed = [each for each in seen if each.level or is_confirmed(each.track, sure)]
            announced = [self._judge(each, observation.time) for each in confirmed]
            events = sorted(filter(None, announced), key=lambda event: -event.priority)
            return events + self._status_events(observation.time)

    def annotate(self, picture: np.ndarray) -> None:
        for each in sorted(self._objects.values(), key=lambda each: each.level):
            left, top, right, bottom = (int(edge) for edge in each.track.box)
            colour = COLOURS[_STATES[each.level]] if each.level else (200, 200, 200)
            if each.track.seen or each.level:
                cv2.rectangle(picture, (left, top), (right, bottom), colour, 1 + each.level * each.track.seen)
            if each.level:
                distance = f"{'~' * (each.ranging != 'sensor')}{each.distance:.1f} m"
                text = (
                    f"#{each.track.id} {each.name} {clock(each.bearing)}h {distance} {URGENCIES[each.level]}"
                )
                overlay.label(picture, text, (left, top), colour)

    def _follow(self, tracks: List[Track], now: float) -> None:
        known = self._objects
        self._objects = {track.id: known.get(track.id) or _Object(track) for track in tracks}
        self._lost += [each for key, each in known.items() if each.announced and key not in self._objects]
        self._lost = [each for each in self._lost if now - each.track.last_seen < _MEMORY_S]

    def _locate(self, each: _Object, observation: Observation, depth: float) -> None:
        """`depth` is a sensor's, or NaN."""
        label, box, ranging = each.track.label, each.track.box, "sensor"
        each.name = name_of(label, self.roles)
        size = usual_size(each.name, self.roles.role(label))
        estimate = depth_from_size(observation.camera, box, size)
        # A speckle can fill a small box, so there a reading needs support: the last one, or the usual size.
        trusted = not is_tiny(observation.camera, box) or observation.depth is None
        trusted = trusted or abs(depth - each.reading) < 0.2 * depth or (bool(size) and depth > estimate / 2)
        each.reading = depth
        if trusted and depth > 0:
            each.read_at = observation.time
        elif observation.time - each.read_at < _HOLD_S:
            return
        else:
            depth, ranging = estimate, "size" if size else "guess"
        if ranging != each.ranging:  # the step between two methods is no motion
            each.ranging, each.approach = ranging, Approach()
        forward, middle, left, right = place(observation.camera, box, depth, size)
        each.bearing, each.distance = math.degrees(math.atan2(middle, forward)), math.hypot(middle, forward)
        each.direction = each.bearing + math.degrees(self._heading)
        each.approach.add(observation.time, self._heading, forward, left, right)

    def _judge(self, each: _Object, now: float) -> Optional[Event]:
        level = self._level(each)
        if level >= each.level or now - each.held_at > _HOLD_S:
            each.level, each.held_at = level, now
        if each.level and not each.announced:
            each.announced = self._was_announced(each)
        news = each.level > 0 and not each.announced
        if each.level == _HIGH:
            news, each.high_at = now - each.high_at > _REARM_S, now
        each.announced = each.announced or news
        return _event("obstacle", each)._replace(say=_words(each), priority=_priority(each)) if news else None

    def _level(self, each: _Object) -> int:
        settings = self.settings
        in_path, each.contact = each.approach.in_path(settings.width), each.approach.contact(settings.width)
        # A vehicle cannot stop or swerve as a person does.
        warning = settings.warning * (1.5 if self.roles.role(each.track.label) == "vehicle" else 1)
        contact = math.inf if each.contact is None else each.contact
        if (in_path and each.distance <= settings.danger) or contact <= warning:
            return _HIGH
        if each.distance <= (settings.caution if in_path else settings.danger) or contact <= 2 * warning:
            return _MEDIUM
        return _LOW if each.distance <= settings.range else 0

    def _was_announced(self, each: _Object) -> bool:
        """An object that was hidden for a moment has a new track, but is not news."""
        for old in self._lost:
            alike = old.name == each.name and 2 / 3 < each.distance / old.distance < 1.5
            if alike and abs(each.direction - old.direction) < 15:
                self._lost.remove(old)
                return True
        return False

    def _status_events(self, now: float) -> List[Event]:
        """The most urgent object, for a vibration motor: on every change, and once a second."""
        first = max(self._objects.values(), key=_priority, default=None)
        if first is None or not first.level:
            event = Event("status", CLEAR, details={"urgency": URGENCIES[0], "vibration": 0})
        else:
            event = _event("status", first)
        gist = (first.level, clock(first.bearing)) if first and first.level else ()
        if gist == self._status[0] and now - self._status[1] < _HEARTBEAT_S:
            return []
        self._status = gist, now
        return [event]


def _priority(each: _Object) -> int:
    """By urgency, and then the nearer first."""
    return 100 * each.level + max(0, 99 - round(5 * each.distance))


def _event(kind: str, each: _Object) -> Event:
    details = {
        "track": each.track.id,
        "name": each.name,
        "clock": clock(each.bearing),
        "urgency": URGENCIES[each.level],
        "vibration": each.level,
        "ranging": each.ranging,
        "contact": each.contact,
        "score": each.track.score,
        "box": each.track.box,
    }
    distance = None if each.ranging == "guess" else each.distance
    return Event(kind, _STATES[each.level], each.bearing, distance, details=details)


def _words(each: _Object) -> str:
    words = f"{each.name}, {clock(each.bearing)} o'clock"
    if each.level == _HIGH:
        return f"Stop, {words}"
    metres = max(1, math.floor(each.distance + 0.25))  # rather too near than too far
    about = "about " * (each.ranging == "size")
    return words if each.ranging == "guess" else f"{words}, {about}{metres} metre{'s' * (metres > 1)}"
