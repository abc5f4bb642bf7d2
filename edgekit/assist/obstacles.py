"""The obstacles aid: each detected object is announced once, and again only if it grows more urgent."""

import collections
import math
from typing import Any, Deque, Dict, List, NamedTuple, Optional, Tuple

import cv2
import numpy as np

from edgekit.assist.aid import Aid, Need
from edgekit.assist.events import CAUTION, CLEAR, COLOURS, DANGER, Event, clock
from edgekit.assist.observation import Observation
from edgekit.assist.ranging import box_depths, depth_from_size, facing_surface, usual_size
from edgekit.assist.roles import GROUND
from edgekit.assist.tracking import Track, Tracker
from edgekit.runtime import overlay
from edgekit.runtime.decode import Detections
from edgekit.runtime.errors import InputError
from edgekit.runtime.nms import overlaps

URGENCIES = ("none", "low", "medium", "high")  # by vibration level
_STATES = (CLEAR, CAUTION, CAUTION, DANGER)

_UNNAMED = -1  # the class of what depth shows in the path and the detector does not know
_SURE = 0.6  # a detection with this score needs no second look
_CONFIRM_HITS, _CONFIRM_S = 2, 0.09
_WINDOW_S, _LEAST_WINDOW_S = 1.0, 0.3  # of an object's past, from which its speed is taken
_LEAST_SPEED = 0.3
_HOLD_S = 0.6  # before an urgency may fall
_REARM_S = 5.0  # an object that was less urgent for this long may be announced again
_MEMORY_S = 4.0  # for which an object that was lost is known when it comes back
_HEARTBEAT_S = 1.0


class Settings(NamedTuple):
    danger: float = 1.5  # metres: anything nearer in the path is of high urgency
    caution: float = 3.5  # metres: of medium urgency
    range: float = 8.0  # metres: anything farther is announced only if it is about to hit
    warning: float = 2.0  # seconds to contact for high urgency, and twice that for medium
    width: float = 1.0  # metres: the path


class _Object:
    """What the aid knows of a track. Places are metres forward and to the right."""

    def __init__(self, track: Track, name: str) -> None:
        self.track, self.name, self.ranging = track, name, ""
        self.bearing = self.distance = self.half_width = 0.0
        self.contact: Optional[float] = None  # seconds, if it is on course to hit
        self.level = self.announced = 0
        self.held_at = self.announced_held_at = -math.inf
        self.past: Deque[Tuple[float, float, float]] = collections.deque()  # time, distance, heading


class Obstacles(Aid):
    name = "obstacles"
    needs = (Need("detect"),)
    optional_sensors = ("depth", "points")
    settings: Settings = Settings()
    limits = {"width": (0.2, 10), "danger": (0.1, 50)}

    def setup(self) -> None:
        if not self.settings.danger <= self.settings.caution <= self.settings.range:
            raise InputError("The settings should keep the order danger <= caution <= range.")
        self._tracker, self._heading = Tracker(), 0.0
        self._objects: Dict[int, _Object] = {}
        self._lost: List[_Object] = []
        self._status: Tuple[Any, float] = (None, 0.0)
        self._ignored = self.roles.ids("ignore", *GROUND)

    def forget(self) -> None:
        self._status = None, 0.0

    def process(self, observation: Observation) -> List[Event]:
        detections = self.predict("detect", observation.image)
        with self.stage("ranging"):
            detections, surface = self._with_surface(observation, detections)
        with self.stage("tracking"):
            tracks = self._tracker.update(observation.time, detections, observation.image)
            self._heading -= math.degrees(math.atan(self._tracker.shift[0] / observation.camera.fx))
            self._follow(tracks, observation.time)
        with self.stage("ranging"):
            seen = [self._objects[track.id] for track in tracks if track.seen]
            self._locate(seen, observation, surface)
        with self.stage("urgency"):
            announced = [self._judge(each, observation.time) for each in seen if _is_confirmed(each)]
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

    def _with_surface(self, observation: Observation, detections: Detections) -> Tuple[Detections, float]:
        """The detections that are obstacles, and what depth shows in the path if it is none of them."""
        wanted = np.array([label not in self._ignored for label in detections.classes], bool)
        boxes, scores, labels = (np.asarray(part)[wanted] for part in detections)
        boxes = boxes.reshape(-1, 4)
        surface = facing_surface(observation, self.settings.width, self.settings.caution)
        if surface:
            box, depth = surface
            touching = boxes[overlaps(box[None], boxes)[0] > 0]
            if not any(abs(other - depth) < 0.7 for other in box_depths(observation, touching)):
                found = np.vstack([boxes, box]), np.append(scores, _SURE), np.append(labels, _UNNAMED)
                return Detections(*found), depth
        return Detections(boxes, scores, labels), math.nan

    def _follow(self, tracks: List[Track], now: float) -> None:
        known = self._objects
        self._objects = {track.id: known.pop(track.id, None) or _Object(track, "") for track in tracks}
        lost = [*self._lost, *(each for each in known.values() if each.announced)]
        self._lost = [each for each in lost if now - each.track.last_seen < _MEMORY_S]

    def _locate(self, objects: List[_Object], observation: Observation, surface: float) -> None:
        camera, boxes = observation.camera, np.array([each.track.box for each in objects]).reshape(-1, 4)
        rays = camera.rays((boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2).tolist()
        for each, (forward, left, _), depth in zip(objects, rays, box_depths(observation, boxes).tolist()):
            label, box, ranging = each.track.label, each.track.box, "sensor"
            each.name = "obstacle" if label == _UNNAMED else self.roles.name(label).partition(",")[0]
            depth = surface if label == _UNNAMED and surface > 0 else depth
            if math.isnan(depth):
                size = usual_size(each.name, self.roles.role(label))
                depth, ranging = depth_from_size(camera, box, size), "size" if size else "guess"
            if ranging != each.ranging:  # the step between two methods is no motion
                each.past.clear()
            each.ranging, each.bearing = ranging, math.degrees(math.atan2(-left, forward))
            each.distance = depth * math.hypot(forward, left)
            each.half_width = float(box[2] - box[0]) / 2 * depth / camera.fx
            each.past.append((observation.time, each.distance, each.bearing + self._heading))
            while observation.time - each.past[0][0] > _WINDOW_S:
                each.past.popleft()

    def _judge(self, each: _Object, now: float) -> Optional[Event]:
        level = self._level(each)
        if level >= each.level or now - each.held_at > _HOLD_S:
            each.level, each.held_at = level, now
        if each.level and not each.announced:
            self._recognise(each, now)
        if each.level >= each.announced or now - each.announced_held_at > _REARM_S:
            risen, each.announced_held_at = each.level > each.announced, now
            each.announced = max(each.level, min(each.announced, 1))
            if risen:
                return _event("obstacle", each)._replace(say=_words(each), priority=_priority(each))
        return None

    def _level(self, each: _Object) -> int:
        settings, angle = self.settings, math.radians(each.bearing)
        reach = settings.width / 2 + each.half_width
        in_path = abs(each.distance * math.sin(angle)) < reach
        each.contact = _contact(each, self._heading, reach)
        # A vehicle cannot stop or swerve as a person does.
        warning = settings.warning * (1.5 if self.roles.role(each.track.label) == "vehicle" else 1)
        contact = math.inf if each.contact is None else each.contact
        if (in_path and each.distance <= settings.danger) or contact <= warning:
            return 3
        if each.distance <= (settings.caution if in_path else settings.danger) or contact <= 2 * warning:
            return 2
        return int(each.distance <= settings.range)

    def _recognise(self, each: _Object, now: float) -> None:
        """An object that was hidden for a moment has a new track, but is not news."""
        for old in self._lost:
            _, distance, heading = old.past[-1]
            alike = old.name == each.name and 2 / 3 < each.distance / distance < 1.5
            if alike and abs(each.bearing + self._heading - heading) < 15:
                each.announced, each.announced_held_at = min(old.announced, 2), now  # danger is always news
                self._lost.remove(old)
                return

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


def _is_confirmed(each: _Object) -> bool:
    track = each.track
    steady = track.hits >= _CONFIRM_HITS and track.last_seen - track.first_seen >= _CONFIRM_S
    return steady or track.score >= _SURE or each.level > 0


def _contact(each: _Object, heading: float, reach: float) -> Optional[float]:
    """Seconds until it draws level, if it keeps its course and will then be within `reach` of the wearer."""
    if len(each.past) < 4 or each.past[-1][0] - each.past[0][0] < _LEAST_WINDOW_S:
        return None
    times, distances, headings = np.array(each.past).T
    times, angles = times - times[-1], np.radians(headings - heading)
    places = np.array([distances * np.cos(angles), distances * np.sin(angles)])
    centred = times - times.mean()
    speeds = places @ centred / (centred @ centred)
    now = places.mean(axis=1) - speeds * times.mean()
    misses = places[0] - now[0] - speeds[0] * times
    doubt = math.sqrt(misses @ misses / (len(times) - 2) / (centred @ centred))
    if -speeds[0] < max(_LEAST_SPEED, 4 * doubt):
        return None
    seconds = max(0.0, float(now[0] / -speeds[0]))
    return seconds if abs(now[1] + speeds[1] * seconds) < reach else None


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
    if each.level == 3:
        return f"Stop, {words}"
    metres = max(1, math.floor(each.distance + 0.25))  # rather too near than too far
    about = "about " * (each.ranging == "size")
    return words if each.ranging == "guess" else f"{words}, {about}{metres} metre{'s' * (metres > 1)}"
