"""The time-to-collision aid: the seconds until each obstacle in view arrives, ten times a second."""

import math
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

import cv2
import numpy as np

from edgekit.assist.aid import Aid, Need
from edgekit.assist.events import CAUTION, CLEAR, COLOURS, DANGER, UNKNOWN, Event, Unknown, clock
from edgekit.assist.finding import UNNAMED, is_confirmed, name_of, obstacles_in
from edgekit.assist.observation import Camera, Observation
from edgekit.assist.ranging import depth_from_size, place, usual_size
from edgekit.assist.roles import GROUND
from edgekit.assist.tracking import Tracker
from edgekit.assist.ttc import history
from edgekit.assist.ttc.depths import steady_depths
from edgekit.assist.ttc.obstacle import Obstacle, Sighting
from edgekit.assist.ttc.readings import FRAMES, HORIZON, PERIOD, readings
from edgekit.assist.ttc.scale import Scale
from edgekit.runtime import overlay
from edgekit.runtime.errors import InputError

_NEAR = 4.0  # reaches: what stands in the path within this is never clear until it has been timed
_SURFACES = 6.0  # metres up to which depth alone finds what the detector does not know
_PATIENCE_S = 0.7  # without a frame, or without an obstacle's depth
_COURSE_HOLDS_S = 0.35  # for which an obstacle beside the path, unseen, is taken to keep its course
_SPOKEN_AFTER_S = 0.35  # of readings: the first times are rough
_AGAIN_AFTER_S = 2.0  # for which an obstacle must have been less urgent, to be announced again
_RIM = 0.01  # of the frame: a box that reaches into it is cut


class Settings(NamedTuple):
    reach: float = 1.0  # metres ahead at which an obstacle has arrived
    width: float = 1.0  # metres: the path
    danger: float = 2.0  # seconds
    caution: float = 4.0  # seconds
    depth_scale: Optional[float] = None  # turns a depth model's output into metres


class TimeToCollision(Aid):
    name = "ttc"
    needs = (
        Need("detect"),
        Need("regress", frames=False, note="SimpleTTC, in examples/simple-ttc"),
        Need("depth", required=False),
    )
    sensors: Tuple[str, ...] = ("depth", "points")
    settings: Settings = Settings()
    limits = {
        "reach": (0.2, 20),
        "width": (0.2, 10),
        "danger": (0, HORIZON),
        "caution": (0, HORIZON),
        "depth_scale": (1e-6, 1e6),
    }

    def setup(self) -> None:
        if self.settings.danger > self.settings.caution:
            raise InputError("The setting danger should be at most caution: both are seconds until arrival.")
        self._input = self._network_input()
        self._scale: Optional[Scale] = None
        if "depth" in self.models:
            self._scale, self.sensors = Scale(self.models["depth"].bundle, self.settings.depth_scale), ()
        elif self.settings.depth_scale:
            raise InputError(
                "The setting depth_scale is for a depth bundle. A sensor's is --camera depth_scale."
            )
        self._ignored = self.roles.ids("ignore", *GROUND)
        self._tracker, self._heading = Tracker(), 0.0
        self._obstacles: Dict[int, Obstacle] = {}
        self._now = self._due = -math.inf

    def process(self, observation: Observation) -> List[Event]:
        now, last = observation.time, self._now
        if last < now < self._due - PERIOD / 4 and not self.unknown:
            return []  # a faster camera's frames in between cost nothing
        # While all is unknown every frame is tried, which must not put off the frames that follow.
        self._now, self._due = now, min(max(self._due, now - PERIOD / 2), now + PERIOD / 4) + PERIOD
        if now < last:  # another recording
            self._tracker, self._obstacles = Tracker(), {}
        self._observe(observation)
        self._time([each for each in self._obstacles.values() if each.track.seen])
        if _PATIENCE_S < now - last < math.inf:
            raise Unknown("too few frames")
        with self.stage("urgency"):
            return self._events()

    def annotate(self, picture: np.ndarray) -> None:
        for each in sorted(self._obstacles.values(), key=lambda each: -each.distance):
            left, top, right, bottom = (int(edge) for edge in each.track.box)
            seconds = each.seconds(self._now)
            colour = COLOURS[each.state] if each.on_course else (200, 200, 200)
            if each.track.seen or each.state != CLEAR:
                cv2.rectangle(picture, (left, top), (right, bottom), colour, 3 if each.on_course else 1)
                if each.past and (each.on_course or seconds < HORIZON):
                    text = f"{each.name} {each.distance:.1f} m" + f" {seconds:.1f} s" * (seconds < HORIZON)
                    overlay.label(picture, text, (left, top), colour)

    def _network_input(self) -> str:
        if "regress" not in self.models:
            raise InputError(f"ttc needs {self.needs[1].words()}.")
        bundle = self.models["regress"].bundle
        inputs, outputs = (bundle.manifest["signature"][side] for side in ("inputs", "outputs"))
        if [list(each["shape"][1:]) for each in inputs + outputs] != [[FRAMES, 5], [1]]:
            raise InputError(
                f"{bundle.folder} is not SimpleTTC, which takes [1, {FRAMES}, 5] and gives [1, 1]."
            )
        return str(inputs[0]["name"])

    def _observe(self, observation: Observation) -> None:
        detections = self.predict("detect", observation.image)
        sensed = observation._replace(depth=None, points=None) if self._scale else observation
        output = self.predict("depth", observation.image).depth if self._scale else None
        with self.stage("ranging"):
            if self._scale and output is not None:
                observation = sensed._replace(depth=self._scale.metres(output))
                if not np.any(observation.depth):
                    raise Unknown("no depth")
            detections, surface = obstacles_in(
                sensed, detections, self._ignored, self.settings.width, _SURFACES
            )
        with self.stage("tracking"):
            tracks = self._tracker.update(observation.time, detections, observation.image)
            self._heading -= math.atan(self._tracker.shift[0] / observation.camera.fx)
            self._obstacles = {t.id: self._obstacles.get(t.id) or Obstacle(t) for t in tracks}
        with self.stage("ranging"):
            seen = [each for each in self._obstacles.values() if each.track.seen]
            boxes = np.array([each.track.box for each in seen]).reshape(-1, 4)
            depths = steady_depths(observation, boxes)
            if surface > 0:
                depths[[each.track.label == UNNAMED for each in seen]] = surface
            self._record(seen, observation.camera, boxes, depths)

    def _record(
        self, seen: Sequence[Obstacle], camera: Camera, boxes: np.ndarray, depths: np.ndarray
    ) -> None:
        extent = np.array(camera.size[::-1])
        uncut = (boxes[:, :2] > _RIM * extent) & (boxes[:, 2:] < (1 - _RIM) * extent)
        for each, depth, reading, whole in zip(seen, depths.tolist(), readings(camera, boxes, depths), uncut):
            track = each.track
            each.name = name_of(track.label, self.roles)
            # What only depth shows may be a speckle.
            each.confirmed |= track.hits >= FRAMES if track.label == UNNAMED else is_confirmed(track)
            if depth > 0 and each.add(Sighting(self._now, reading, whole), measured=not self._scale):
                self._locate(each, camera, float(depth * each.readings[-1, 4] / reading[4]))
            elif not each.past or self._now - each.read_at > _PATIENCE_S:
                self._locate(each, camera, math.nan)

    def _locate(self, each: Obstacle, camera: Camera, depth: float) -> None:
        box, size = each.track.box, usual_size(each.name, self.roles.role(each.track.label))
        if math.isnan(depth):  # a guess, which only says whether the missing depth matters
            depth = depth_from_size(camera, box, size)
        each.distance, middle, left, right = place(camera, box, depth, size)
        each.bearing = math.degrees(math.atan2(middle, each.distance))
        each.approach.add(self._now, self._heading, each.distance, left, right)

    def _time(self, seen: Sequence[Obstacle]) -> None:
        ready = [each for each in seen if len(each.past) >= FRAMES and each.read_at == self._now]
        if not ready:
            return
        with self.stage("history"):
            frames = history.network_input(self._frames(ready), self.settings.reach)
        with self.running("regress"), self.stage("regress network"):
            outputs = [self.models["regress"].infer({self._input: one[None]}) for one in frames]
        for each, output in zip(ready, outputs):
            seconds = float(next(iter(output.values())).item())
            if math.isnan(seconds):
                raise Unknown("model failed")
            each.arrival = self._now + seconds if seconds < HORIZON - PERIOD else math.inf

    def _frames(self, ready: Sequence[Obstacle]) -> np.ndarray:
        longest = max(len(each.past) for each in ready)
        ages, values = np.full((len(ready), longest), np.inf), np.ones((len(ready), longest, 5))
        for row, each in enumerate(ready):
            ages[row, : len(each.past)], values[row, : len(each.past)] = self._now - each.times, each.readings
        return history.frames(ages, values)

    def _events(self) -> List[Event]:
        """One for each obstacle that arrives within the horizon or is not clear, and then the status."""
        now, obstacles = self._now, list(self._obstacles.values())
        for each in obstacles:
            each.state = self._state(each)
        states = {each.state for each in obstacles}
        if UNKNOWN in states and DANGER not in states:
            raise Unknown("no depth ahead")
        news = [
            each
            for each in obstacles
            if each.state != CLEAR or (each.track.seen and each.seconds(now) < HORIZON)
        ]
        news.sort(key=lambda each: (each.state != DANGER, each.state == CLEAR, each.seconds(now)))
        events = [self._event(each) for each in news]
        if not events or events[0].state == CLEAR:
            return [*events, Event("status", CLEAR)]
        return [*events, events[0]._replace(kind="status", say=None)]

    def _state(self, each: Obstacle) -> str:
        settings, now = self.settings, self._now
        in_path = each.approach.in_path(settings.width)
        near = in_path and each.distance < _NEAR * settings.reach
        timed = each.seconds(now) <= settings.caution
        watched = timed and now - each.track.last_seen <= _COURSE_HOLDS_S
        each.on_course = in_path or (watched and each.approach.contact(settings.width) is not None)
        if not (each.on_course and each.confirmed):
            return CLEAR
        if each.past and near and each.distance <= settings.reach:
            each.arrival = now
        if each.seconds(now) <= settings.danger:
            return DANGER
        # A model gives no speed, and a box that the frame cuts both ways shows no growth.
        too_large = self._scale and each.past and not each.past[-1].whole.any()
        if near and each.track.seen and (too_large or now - each.read_at > _PATIENCE_S):
            return UNKNOWN
        return CAUTION if timed or (near and each.arrival is None and each.track.seen) else CLEAR

    def _event(self, each: Obstacle) -> Event:
        seconds = each.seconds(self._now)
        details = {
            "track": each.track.id,
            "name": each.name,
            "seconds": seconds,
            "on_course": each.on_course,
            "clock": clock(each.bearing),
            "box": each.track.box,
        }
        priority = round(10 * (HORIZON - min(seconds, HORIZON)))
        distance = each.distance if each.past and self._now - each.read_at <= _PATIENCE_S else None
        return Event("collision", each.state, each.bearing, distance, self._words(each), priority, details)

    def _words(self, each: Obstacle) -> Optional[str]:
        """Once as it enters caution, and once as it enters danger."""
        now, seconds = self._now, each.seconds(self._now)
        settled = bool(each.past) and now - each.past[0].time >= _SPOKEN_AFTER_S
        if not (each.state == DANGER or (each.state == CAUTION and settled and seconds < HORIZON)):
            return None
        due = now - each.urgent_at[each.state] > _AGAIN_AFTER_S
        each.urgent_at[CAUTION] = each.urgent_at[each.state] = now
        where = f"{each.name}, {clock(each.bearing)} o'clock"
        words = f"Stop, {where}" if each.state == DANGER else f"{where}, {max(2, round(seconds))} seconds"
        return words if due else None
